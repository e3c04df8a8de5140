/* What passes between decoders and transforms: rows of packed pixels. Transforms take 8-bit RGB. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define IMAGE_CHANNELS 3

/* A sink may load this many bytes past the end of each row, but must ignore their values. */
#define IMAGE_ROW_SLACK 64

struct image_size {
    uint32_t width, height;
};

static inline bool same_size(struct image_size one, struct image_size other)
{
    return one.width == other.width && one.height == other.height;
}

struct image_rect {
    uint32_t x, y, width, height;
};

static inline struct image_rect rect_around(struct image_rect one, struct image_rect other)
{
    uint32_t x = MIN(one.x, other.x), y = MIN(one.y, other.y);
    return (struct image_rect){x, y, MAX(one.x + one.width, other.x + other.width) - x,
                               MAX(one.y + one.height, other.y + other.height) - y};
}

/* Zeroed if they have no pixel in common. */
static inline struct image_rect rect_overlap(struct image_rect a, struct image_rect b)
{
    uint32_t x = MAX(a.x, b.x), right = MIN(a.x + a.width, b.x + b.width);
    uint32_t y = MAX(a.y, b.y), bottom = MIN(a.y + a.height, b.y + b.height);
    if (x >= right || y >= bottom)
        return (struct image_rect){0};
    return (struct image_rect){x, y, right - x, bottom - y};
}

/* Takes an image's rows from top to bottom, a strip at a time, while they are still in cache. */
struct row_sink {
    /* The rows lie `stride` bytes apart and are valid during the call only. */
    void (*put)(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count);
};
