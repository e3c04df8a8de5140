/* The output format: how 8-bit levels are converted and laid out. */
#pragma once

#include "transform/kernels/kernels.h"

struct format {
    enum dtype dtype;
    uint32_t channels;                     /* 3, or 1 to write only the first */
    bool interleaved;                      /* never with 1 channel */
    struct affine affines[IMAGE_CHANNELS]; /* one for each plane, or the first for all values */
};

/* A level of channel c becomes level * gain[c] + bias[c]. */
void format_set_values(struct format *format, enum dtype dtype, const double *gain,
                       const double *bias);
