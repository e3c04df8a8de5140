/* What writers add to a footer: Hugging Face's features, and an Arrow schema for Arrow's types. */
#pragma once

#include "source/parquet/schema.h"

/* Restores fixed-size lists, tensors and durations, and sets the features. */
int hints_apply(const struct thrift_struct *metadata, struct parquet_schema *schema,
                struct error *error);
