#include <float.h>
#include <math.h>

#include "transform/args.h"

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    (void)params;
    double mean[IMAGE_CHANNELS], std[IMAGE_CHANNELS];
    bool inplace = false; /* accepted and ignored */
    if (arg_values(step, "mean", state, mean, error) < 0 ||
        arg_values(step, "std", state, std, error) < 0 ||
        arg_bool(step, "inplace", &inplace, error) < 0)
        return error->code;
    if (state->dtype == DTYPE_UINT8)
        return fail(error, EINVAL,
                    "the image is still uint8: put ToImage, and ToDtype with float32 and scale, "
                    "before this step");

    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        if (std[channel] == 0)
            return arg_refuse(step, "std", "other than 0", error);
        state->gain[channel] /= std[channel];
        state->bias[channel] = (state->bias[channel] - mean[channel]) / std[channel];
        if (255 * fabs(state->gain[channel]) + fabs(state->bias[channel]) > FLT_MAX / 2)
            return fail(error, EINVAL, "the results overflow float32: check mean and std");
    }
    return 0;
}

const struct op normalize_op = {
    .name = "Normalize",
    .keys = OP_KEYS("mean", "std", "inplace"),
    .parse = parse,
};
