/* What a client is told of a dataset's format and columns. */
#pragma once

#include "proto/channel.h"
#include "source/source.h"

/* Borrows from `source`. Gives a block to free once `dataset` is sent, or NULL for no memory. */
Wire__Column **dataset_describe_columns(const struct source *source, Wire__Dataset *dataset);
