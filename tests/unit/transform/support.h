/* Random images and chains, and a way to run them that notices stray reads and writes. */
#pragma once

#include "transform/transform.h"

/* Ends the program unless `condition` holds. Unlike Check's macros, it works without a runner. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : give_up(__VA_ARGS__))
_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Both ends included. */
uint32_t pick(struct draws *draws, uint32_t low, uint32_t high);

/* Packed RGB. The caller frees `pixels`. */
struct picture {
    struct image_size size;
    uint8_t *pixels;
};

struct picture picture_new(struct image_size size);

/* Noise with many pixels at 0 and 255, which make bicubic overshoot. */
struct picture picture_random(struct draws *draws, struct image_size size);

static inline uint8_t *pixel_at(struct picture picture, size_t x, size_t y)
{
    return picture.pixels + (y * picture.size.width + x) * IMAGE_CHANNELS;
}

/* Reads JSON in which ' stands for ". */
json_t *json_from(const char *text);

/* These chains draw from DRAW_SHARED_CHAIN up. */
struct transform *chain_from_json(const json_t *steps, bool channels_last);
struct transform *chain_from(const char *text, bool channels_last);

/* A geometric step that takes any image and makes no side longer than `max_side`. */
json_t *random_step(struct draws *draws, uint32_t max_side);

/* The caller frees `bytes`. */
struct sample {
    struct transform_plan plan;
    size_t size;
    uint8_t *bytes;
};

/*
 * Feeds the planned crop in strips of random heights, each followed by an unreadable page, into a
 * prefilled output between guard bytes. `chance` decides the strips, the fill and the alignment.
 */
struct sample run_guarded(struct transformer *transformer, const struct transform *transform,
                          struct draw_key key, struct picture input, struct draws *chance);
