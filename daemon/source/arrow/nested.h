/* Cells of structs and lists, as JSON. */
#pragma once

#include "source/arrow/span.h"

/* Reads one cell of a column whose `is_json` is set. Fails as a format's get() does. */
int nested_read_json(const struct batch *batch, size_t field, uint64_t row, struct value *value,
                     struct error *error);
