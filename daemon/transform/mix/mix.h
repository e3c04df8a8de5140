/* MixUp and CutMix: mixes the pixels and labels of the rows of a finished batch. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/image.h"
#include "base/simd.h"
#include "common/cleanup.h"
#include "common/dtype.h"
#include "common/error.h"
#include "order/draw.h"

/* Call once, before any thread mixes. The CPU must support `level`. */
void mixer_select_kernels(enum simd_level level);

/* Read-only once built, so threads share it. */
struct mixer;

/*
 * Builds a mixer, which the caller frees, from a step such as {"op": "MixUp", "alpha": 0.2}.
 * Returns 0, -ENOMEM, or -EINVAL with a message that says what to change.
 */
int mixer_new(const json_t *step, struct mixer **created, struct error *error);
void mixer_free(struct mixer *mixer);

/* What a mixer requires of its batches. */
struct mixer_needs {
    uint32_t classes;  /* 0 if the step does not say */
    bool multi_label;  /* labels must be given as one number for each class */
    bool one_size;     /* CutMix: all images must have the same size */
    bool erasing_last; /* images are to be erased after they are mixed */
};

struct mixer_needs mixer_needs(const struct mixer *mixer);

/* One field's images, which follow each other without gaps. */
struct mixed_images {
    uint8_t *pixels;
    enum dtype dtype;
    struct image_size size;
    uint32_t channels;
    bool interleaved;
};

struct mixed_batch {
    struct draw_key key; /* of row 0 */
    uint32_t stride;     /* positions from one row to the next */
    uint32_t rows;
    uint32_t mixed_rows; /* rows after these are not mixed */
    const struct mixed_images *images;
    size_t image_count; /* one at least */
    float *labels;      /* a weight for each class, in each row */
    uint32_t classes;
};

/* Smooths the labels of all rows, and mixes in place. */
void mixer_run(const struct mixer *mixer, const struct mixed_batch *batch);
