/* A patch is a rectangle written over the finished output, so it can hold any float values. */
#pragma once

#include <stdbool.h>

#include "transform/format.h"

/* The values of levels at one point in a chain: level * gain[c] + bias[c]. */
struct level_values {
    double gain[IMAGE_CHANNELS], bias[IMAGE_CHANNELS];
};

struct patch {
    struct image_rect rect;
    const struct level_values *units; /* at the patch's step; later conversions apply */
    double value[IMAGE_CHANNELS];
    bool is_noise; /* standard normal for each value, in place of `value` */
    uint64_t noise_key;
};

struct patch_target {
    const struct format *format; /* a float dtype */
    const double *gain, *bias;   /* the values of levels in the output */
    struct image_size size;
    void *pixels;
};

void patch_write(const struct patch *patch, const struct patch_target *target);
