/* One column of one row of a record batch. */
#pragma once

#include "source/arrow/span.h"

/* Reads one cell. `field` must be a column without a refusal. Fails as a format's get() does. */
int cell_read(const struct batch *batch, size_t field, uint64_t row, struct value *value,
              struct error *error);
