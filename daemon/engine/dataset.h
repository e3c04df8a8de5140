/* What a client is told of a dataset's format and columns. */
#pragma once

#include "proto/channel.h"
#include "source/source.h"

/* Fills in `dataset`, borrowing from `source`. Returns a block to free after sending, or NULL. */
Wire__Column **dataset_describe_columns(const struct source *source, Wire__Dataset *dataset);
