/*
 * The inner loops of a blur with symmetric weights. All implementations give the same bytes. They
 * work on whole groups, so they read and write up to BLUR_GROUP values past a row's end.
 */
#pragma once

#include "transform/effect.h"

#define BLUR_MAX_RADIUS 127
#define BLUR_GROUP 64

/* Fraction bits kept between the vertical and the horizontal pass. */
#define BLUR_FRACTION_BITS 6
#define BLUR_WEIGHT_BITS 15

/* Weight i is for the two values at distance i. The centre is counted twice, so the sum is 1/2. */
struct blur_taps {
    uint32_t radius;
    int16_t weights[BLUR_MAX_RADIUS + 1];
};

struct blur_kernels {
    /* `rows` points to the middle one of 2 * radius + 1 row pointers. */
    void (*down)(const struct blur_taps *taps, const uint8_t *const *rows, size_t length,
                 int16_t *output);
    /* `values` has `radius` more pixels on either side. */
    void (*across)(const struct blur_taps *taps, const int16_t *values, size_t length,
                   uint8_t *output);
};

extern const struct blur_kernels scalar_blur_kernels, avx2_blur_kernels;
