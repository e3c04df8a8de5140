#include "transform/format.h"

#include "common/util.h"

void format_set_values(struct format *format, enum dtype dtype, const double *gain,
                       const double *bias)
{
    format->dtype = dtype;
    for (size_t plane = 0; plane < IMAGE_CHANNELS; plane++) {
        struct affine *affine = &format->affines[plane];
        for (size_t i = 0; i < ARRAY_SIZE(affine->gain); i++) {
            size_t channel = format->interleaved ? i % IMAGE_CHANNELS : plane;
            affine->gain[i] = (float)gain[channel];
            affine->bias[i] = (float)bias[channel];
        }
    }
}
