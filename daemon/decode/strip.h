/* Gathers rows and passes them to a sink several at a time. */
#pragma once

#include "base/image.h"
#include "common/cleanup.h"

struct strip;

/* The sink sees each row from `first_byte` on. NULL if out of memory. */
struct strip *strip_new(struct row_sink *sink, size_t row_bytes, size_t first_byte);
void strip_free(struct strip *strip);
DEFINE_AUTO(strip)

/* The most that strip_new() allocates for rows of this size or a smaller one. */
size_t strip_bytes(size_t row_bytes);

/* Returns space for one more row, which the caller fills before the next call on the strip. */
uint8_t *strip_add_row(struct strip *strip);

/* Sends the rows that are left. */
void strip_flush(struct strip *strip);
