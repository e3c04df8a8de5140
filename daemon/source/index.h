/* How a format opens the index of a request's files. */
#pragma once

#include "cache/disk/index.h"
#include "source/source.h"

/*
 * Up to this many sample files, an open checks each, which is quick and notices a file that was
 * rewritten in place. With more, a file is checked only when it is read.
 */
#define INDEX_AUDITED_FILES 10000

static inline int index_open(const struct source_request *request,
                             const struct index_recipe *recipe, struct strings *warnings,
                             struct index **opened, struct error *error)
{
    return index_load(source_cache_request(request), request->files, request->file_count, recipe,
                      warnings, opened, error);
}
