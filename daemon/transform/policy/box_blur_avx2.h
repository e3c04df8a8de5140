/* The vector kernel of the box blur. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BOX_WEIGHT_BITS 24

/* One pixel or three, and then a pixel with less weight at each end. */
struct box {
    bool is_wide;
    uint32_t inside_weight, end_weight;
};

#define BOX_TAPS 5

/* May read and write 15 bytes more than `count`. */
void box_filter_avx2(const uint8_t *const *taps, const struct box *box, size_t count,
                     uint8_t *output);
