/* Steps that change an image's type. They take effect when the output is written. */
#include "transform/args.h"

static int convert(struct chain_state *state, enum dtype dtype, bool scale, struct error *error)
{
    bool from_levels = state->dtype == DTYPE_UINT8;
    if (dtype == DTYPE_UINT8 && !from_levels)
        return fail(error, EINVAL,
                    "floats cannot go back to uint8: remove this step and the one that made them");
    if (dtype != DTYPE_UINT8 && from_levels && scale) {
        for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
            state->gain[channel] /= 255;
    }
    state->dtype = dtype;
    state->is_tensor = true;
    return 0;
}

static int arg_dtype(const json_t *step, enum dtype *dtype, struct error *error)
{
    static const char *const names[] = {"float32", "float16", "bfloat16", "uint8", NULL};
    static const enum dtype dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_UINT8};
    int index = 0;
    if (arg_choice(step, "dtype", names, &index, error) < 0)
        return error->code;
    *dtype = dtypes[index];
    return 0;
}

static int parse_to_dtype(void *params, const json_t *step, struct chain_state *state,
                          struct error *error)
{
    (void)params;
    enum dtype dtype = DTYPE_FLOAT32;
    bool scale = false;
    if (!arg_get(step, "dtype"))
        return arg_refuse(step, "dtype", "one of float32, float16, bfloat16, uint8", error);
    if (arg_dtype(step, &dtype, error) < 0 || arg_bool(step, "scale", &scale, error) < 0)
        return error->code;
    return convert(state, dtype, scale, error);
}

static int parse_convert_image_dtype(void *params, const json_t *step, struct chain_state *state,
                                     struct error *error)
{
    (void)params;
    enum dtype dtype = DTYPE_FLOAT32;
    if (arg_dtype(step, &dtype, error) < 0)
        return error->code;
    return convert(state, dtype, true, error);
}

static int parse_to_tensor(void *params, const json_t *step, struct chain_state *state,
                           struct error *error)
{
    (void)params;
    (void)step;
    /* On a tensor, torchvision's v1 raises and its v2 does nothing, so this is a user's mistake. */
    if (state->is_tensor)
        return fail(error, EINVAL,
                    "the image is a tensor already: use ToDtype with float32 and scale instead");
    return convert(state, DTYPE_FLOAT32, true, error);
}

static int parse_maybe_to_tensor(void *params, const json_t *step, struct chain_state *state,
                                 struct error *error)
{
    return state->is_tensor ? 0 : convert(state, DTYPE_FLOAT32, true, error);
}

static int parse_to_image(void *params, const json_t *step, struct chain_state *state,
                          struct error *error)
{
    (void)params;
    (void)step;
    (void)error;
    state->is_tensor = true;
    return 0;
}

static int parse_rgb(void *params, const json_t *step, struct chain_state *state,
                     struct error *error)
{
    (void)params;
    (void)step;
    if (state->is_patched && state->channels == 1)
        return fail(error, EINVAL, "it cannot follow the erasing of one channel: move it before");
    state->channels = IMAGE_CHANNELS;
    return 0;
}

const struct op to_dtype_op = {
    .name = "ToDtype",
    .keys = OP_KEYS("dtype", "scale"),
    .parse = parse_to_dtype,
};

const struct op convert_image_dtype_op = {
    .name = "ConvertImageDtype",
    .keys = OP_KEYS("dtype"),
    .parse = parse_convert_image_dtype,
};

const struct op to_tensor_op = {.name = "ToTensor", .parse = parse_to_tensor};
const struct op maybe_to_tensor_op = {.name = "MaybeToTensor", .parse = parse_maybe_to_tensor};
const struct op to_image_op = {.name = "ToImage", .parse = parse_to_image};
const struct op pil_to_tensor_op = {.name = "PILToTensor", .parse = parse_to_image};

const struct op rgb_op = {.name = "RGB", .parse = parse_rgb};

/* Nothing to do: outputs are plain tensors. */
const struct op to_pure_tensor_op = {.name = "ToPureTensor"};
const struct op identity_op = {.name = "Identity"};
