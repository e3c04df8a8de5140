/* For a format whose files are converted to Arrow. */
#pragma once

#include "source/source.h"

/*
 * Opens `copies`, one for each of the request's files, as an Arrow source. Errors, samples' names
 * and the fingerprint are those of the request's files. Borrows both lists. Blocks.
 */
int arrow_open_converted(const struct source_request *request, const struct source_file *copies,
                         struct source **opened, struct error *error);

/* The number of the file that holds a sample of an Arrow source. */
size_t arrow_file_of(const struct source *source, uint64_t id);
