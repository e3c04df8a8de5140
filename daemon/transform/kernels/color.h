/*
 * The inner loops of colour effects. All implementations give the same bytes. They work on a
 * canvas's packed RGB, and may run on into CANVAS_SLACK. Counts are in pixels.
 */
#pragma once

#include "transform/effect.h"

/* Pillow's weights for gray, out of 65536. */
enum {
    GRAY_RED = 19595,
    GRAY_GREEN = 38470,
    GRAY_BLUE = 7471
};

/* A level up to `last_low` gains `add`, up to 255. A higher one is XORed with `flip`. */
struct tone_rule {
    uint8_t last_low, add, flip;
    uint8_t keep; /* then ANDed with every level */
};

struct extremes {
    uint8_t lowest[IMAGE_CHANNELS], highest[IMAGE_CHANNELS];
};

/* Each blend computes base + factor * (level - base) in float32, clipped and truncated. */
struct color_kernels {
    void (*blend_with_level)(uint8_t *pixels, size_t count, uint8_t base, float factor);
    void (*blend_with_gray)(uint8_t *pixels, size_t count, float factor);
    /* The base is the 3 by 3 neighbourhood's mean, with the centre counted five times. */
    void (*blend_with_smooth)(const uint8_t *pixels, size_t stride, size_t count, float factor,
                              uint8_t *output);
    void (*make_gray)(uint8_t *pixels, size_t count);
    uint64_t (*sum_gray)(const uint8_t *pixels, size_t count);
    /* Hues run from 0 to 255, and wrap at 256. */
    void (*shift_hue)(uint8_t *pixels, size_t count, uint8_t shift);
    /* Rotates hues by -3 to 3 sixths of the circle, rounding only the final levels. */
    void (*turn_hue)(uint8_t *pixels, size_t count, float sixths);
    void (*apply_rule)(uint8_t *pixels, size_t count, struct tone_rule rule);
    struct extremes (*find_extremes)(const uint8_t *pixels, size_t count);
};

extern const struct color_kernels scalar_color_kernels, avx2_color_kernels;
