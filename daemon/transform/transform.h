/* Chains of image operations: parsed once, planned for each sample, run as its rows arrive. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/image.h"
#include "base/simd.h"
#include "common/cleanup.h"
#include "common/dtype.h"
#include "common/error.h"
#include "order/draw.h"

/* Call once, before any thread transforms. The CPU must support `level`. */
void transform_select_kernels(enum simd_level level);
const char *transform_kernels_name(void);

/* A parsed chain. Read-only once built, so threads share it. */
struct transform;

struct transform *transform_new(bool channels_last);
void transform_free(struct transform *transform);
DEFINE_AUTO(transform)

/*
 * Appends a JSON array of steps such as {"op": "Resize", "size": 256}. Random steps draw with
 * operation numbers from `draw_base` up. Returns 0, -ENOMEM, or -EINVAL with a message that says
 * what to change. A failure leaves the chain unchanged.
 */
int transform_append(struct transform *transform, const json_t *steps, uint32_t draw_base,
                     struct error *error);

enum dtype transform_dtype(const struct transform *transform);

/* 3, or 1 after Grayscale and for masks. */
uint32_t transform_channels(const struct transform *transform);

/* A level of channel c becomes level * gain[c] + bias[c], unfused in float32, rounded to dtype. */
struct normalization {
    enum dtype dtype;
    float gain[IMAGE_CHANNELS], bias[IMAGE_CHANNELS];
};

/* Whether the output is three channels of floats that can all be computed from uint8 levels. */
bool transform_can_defer_normalization(const struct transform *transform);

/* Makes a finished chain write uint8 levels, and returns the normalization that it then omits. */
struct normalization transform_take_normalization(struct transform *transform);

/*
 * Makes a finished chain transform a mask of class indices, with the same draws as the image. The
 * chain then uses nearest-neighbour, pads with `fill`, skips steps that do not move pixels, and
 * writes one uint8 channel.
 */
void transform_make_mask(struct transform *transform, uint8_t fill);

/*
 * If a finished chain ends by erasing floats, leaves the erasing to transform_erase(), so that
 * samples can be mixed first. Returns false, with nothing changed, for any other chain.
 */
bool transform_defer_erasing(struct transform *transform);
void transform_erase(const struct transform *transform, struct draw_key key,
                     struct image_size output_size, void *output);

/* The chain's conversion from levels to output values. */
struct normalization transform_normalization(const struct transform *transform);

bool transform_is_random(const struct transform *transform);

/* A chain in two parts, with packed RGB between them. Free both before the chain they borrow. */
struct split_transform {
    struct transform *early, *late;
    uint64_t early_hash; /* identifies the early steps */
};

/*
 * Splits a finished chain before its first random step, or at its start if `may_have_early_steps`
 * is false. Returns 0 or -ENOMEM.
 */
int transform_split(const struct transform *transform, bool may_have_early_steps,
                    struct split_transform *split);

/* Returns true and sets `size` if the output size is the same for every image. */
bool transform_fixed_size(const struct transform *transform, struct image_size *size);

/* One thread's plan and buffers, kept from sample to sample. */
struct transformer;

struct transformer *transformer_new(void);
void transformer_free(struct transformer *transformer);
DEFINE_AUTO(transformer)

struct transform_plan {
    struct image_rect crop; /* the part of the input that is needed; never empty */
    struct image_size output;
    size_t scratch_bytes; /* the most that transformer_begin() allocates */
};

/* Makes one sample's draws and fills `plan`. Returns 0, or -EINVAL if the image's size is unfit. */
int transformer_plan(struct transformer *transformer, const struct transform *transform,
                     struct draw_key key, struct image_size input, struct transform_plan *plan,
                     struct error *error);

/* Computes only the plan's crop, without a transformer. False if transformer_plan() would fail. */
bool transform_crop(const struct transform *transform, struct draw_key key, struct image_size input,
                    struct image_rect *crop);

/*
 * Sets `*sink` to receive the rows of the planned crop. After the last row, `output` holds the
 * sample. `output` must be aligned to an element; it is never read or overrun. Returns 0 or
 * -ENOMEM.
 */
int transformer_begin(struct transformer *transformer, void *output, struct row_sink **sink,
                      struct error *error);

/* Call after each successful begin, even if some rows never came. Frees large buffers. */
void transformer_end(struct transformer *transformer);
