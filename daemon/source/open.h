/* Opens a dataset of any format. */
#pragma once

#include "source/source.h"

/*
 * Expands the absolute `patterns`, detects the format and opens the dataset, which is never empty.
 * Blocks, and may change the request's options. Returns 0 or a negative errno. The caller frees
 * `*opened`.
 */
int source_open(struct source_request request, const struct strings *patterns,
                struct source **opened, struct error *error);
