/*
 * Unpacked copies of compressed Arrow files, in the disk cache. A copy is the file's buffers, one
 * after another. It has an index of its own, in which no batch is compressed, so that it is read
 * exactly as an uncompressed file is.
 */
#pragma once

#include "cache/disk/unpack.h"
#include "source/source.h"

/* Starts zeroed. */
struct arrow_copies {
    struct unpacked *files;
    struct index *index;
};

/*
 * Opens copies of those of the request's files that `index` says are compressed. Leaves `copies`
 * zeroed if there are none, or if they cannot be made, which adds to `warnings`.
 */
int arrow_copies_open(const struct source_request *request, const struct index *index,
                      struct strings *warnings, struct arrow_copies *copies, struct error *error);
void arrow_copies_cleanup(struct arrow_copies *copies);
