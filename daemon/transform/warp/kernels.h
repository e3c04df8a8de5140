/*
 * The inner loops of an interpolating warp. All implementations give the same bytes. They read an
 * image with a border, so no tap is out of bounds, and write exactly the pixels asked for.
 */
#pragma once

#include "base/image.h"

#define WALK_ONE (UINT64_C(1) << 32)

#define WEIGHT_BITS 14
#define WEIGHT_ONE (1 << WEIGHT_BITS)

/* Bits dropped from a row's sum, so that it fits 16 bits for the vertical step. */
#define ROW_SUM_SHIFT 8

/* Positions on a line through an image, in 1 / WALK_ONE pixels. Negative steps wrap around. */
struct walk {
    const uint8_t *pixels;
    size_t stride;
    uint64_t x, y, step_x, step_y;
};

/* Weights of the pixels at -1, 0, 1 and 2 from a position. They add up to WEIGHT_ONE. */
struct tap_weights {
    int16_t of[4];
};

struct warp_kernels {
    void (*bilinear)(struct walk walk, uint32_t count, uint8_t *output);
    void (*bicubic)(struct walk walk, uint32_t count, uint8_t *output);

    /* For `count` bytes that all have the same weights, and taps `spacing` bytes apart. */
    void (*shift)(const uint8_t *first_tap, size_t spacing, struct tap_weights weights,
                  size_t count, uint8_t *output);
};

extern const struct warp_kernels scalar_warp_kernels, avx2_warp_kernels;

static inline const uint8_t *walk_pixel(const struct walk *walk)
{
    return walk->pixels + walk->y / WALK_ONE * walk->stride + walk->x / WALK_ONE * IMAGE_CHANNELS;
}

static inline void walk_advance(struct walk *walk, uint64_t steps)
{
    walk->x += steps * walk->step_x;
    walk->y += steps * walk->step_y;
}

static inline int16_t phase_of(uint64_t place)
{
    return (int16_t)((uint32_t)place >> (32 - WEIGHT_BITS));
}

static inline struct tap_weights linear_weights(int16_t phase)
{
    return (struct tap_weights){{0, (int16_t)(WEIGHT_ONE - phase), phase, 0}};
}

/* Keys's cubic with a = -1, which Pillow warps with (it resizes with a = -0.5). */
static inline struct tap_weights cubic_weights(int16_t phase)
{
    int rest = WEIGHT_ONE - phase;
    int lobes = (phase * rest + WEIGHT_ONE / 2) >> WEIGHT_BITS;
    int after = (phase * lobes + WEIGHT_ONE / 2) >> WEIGHT_BITS, before = lobes - after;
    return (struct tap_weights){
        {(int16_t)-before, (int16_t)(rest + before), (int16_t)(phase + after), (int16_t)-after}};
}
