/* Reverses PNG's filters, which predict each byte from those to its left and above. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Inflated rows of an image that is not interlaced. Each starts with its filter's number. */
struct png_rows {
    uint8_t *bytes;
    size_t stride;
    size_t pixel_bytes; /* at least 1 */
};

static inline uint8_t *png_row(const struct png_rows *rows, uint32_t y)
{
    return rows->bytes + y * rows->stride + 1;
}

bool png_filters_are_valid(const struct png_rows *rows, uint32_t count);

/* The most that png_unfilter() allocates. */
size_t png_unfilter_scratch_bytes(size_t row_bytes);

/*
 * Restores, in place, the first `size` bytes of the rows from `first` up to `end`, and of any rows
 * above that those depend on. The filters must be valid. False if out of memory.
 */
bool png_unfilter(const struct png_rows *rows, uint32_t first, uint32_t end, size_t size);
