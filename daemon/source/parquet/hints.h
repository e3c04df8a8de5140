/* Writers built on Arrow store their Arrow schema too, for the types that Parquet lacks. */
#pragma once

#include "source/parquet/schema.h"

/* Restores fixed-size lists, tensors, durations and Hugging Face's features. `text` is base64. */
int hints_apply(struct cursor text, struct parquet_schema *schema, struct error *error);
