/* Gathers rows and passes them to a sink several at a time. */
#pragma once

#include "common/cleanup.h"
#include "image.h"

struct strip;

/* Rows have room for `width` pixels; the sink sees them from pixel `first`. NULL without memory. */
struct strip *strip_new(struct row_sink *sink, uint32_t width, uint32_t first);
void strip_free(struct strip *strip);
DEFINE_AUTO(strip)

/* The most that strip_new() allocates for this width or a smaller one. */
size_t strip_bytes(uint32_t width);

/* Adds a row, which the caller fills before the next call. */
uint8_t *strip_add_row(struct strip *strip);

/* Sends the rows that are left. */
void strip_flush(struct strip *strip);
