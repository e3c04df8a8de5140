#include "transform/exact_math.h"
#include "transform/padding.h"

struct center_crop {
    struct image_size size;
    struct padding padding;
    bool can_pad; /* an 8-bit level represents the value 0 */
};

static int check_fits(const struct center_crop *crop, struct image_size input, struct error *error)
{
    if (crop->can_pad || (crop->size.width <= input.width && crop->size.height <= input.height))
        return 0;
    return fail(error, EINVAL,
                "an image %u wide and %u high needs padding, which cannot follow Normalize: move "
                "the crop before it",
                input.width, input.height);
}

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    static const double zeros[IMAGE_CHANNELS];
    struct center_crop *crop = params;
    crop->can_pad = levels_for_values(state, zeros, crop->padding.fill);
    if (arg_size(step, &crop->size, error) < 0 ||
        (state->size.width && check_fits(crop, state->size, error) < 0))
        return error->code;
    state->size = crop->size;
    return 0;
}

static int parse_or_pad(void *params, const json_t *step, struct chain_state *state,
                        struct error *error)
{
    struct center_crop *crop = params;
    crop->can_pad = true;
    if (arg_size(step, &crop->size, error) < 0 ||
        arg_padding(step, state, true, &crop->padding, error) < 0)
        return error->code;
    state->size = crop->size;
    return 0;
}

static int64_t centred(uint32_t length, uint32_t bound)
{
    if (length > bound)
        return -(int64_t)((length - bound) / 2);
    return (int64_t)round_half_even((bound - length) / 2.0);
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    (void)draws;
    const struct center_crop *crop = params;
    struct image_size input = geometry_size(geometry);
    if (check_fits(crop, input, error) < 0)
        return error->code;
    geometry_crop_padded(geometry, centred(crop->size.width, input.width),
                         centred(crop->size.height, input.height), crop->size, crop->padding);
    return 0;
}

const struct op center_crop_op = {
    .name = "CenterCrop",
    .keys = OP_KEYS("size"),
    .params_size = sizeof(struct center_crop),
    .parse = parse,
    .plan = plan,
};

const struct op center_crop_or_pad_op = {
    .name = "CenterCropOrPad",
    .keys = OP_KEYS("size", "fill", "padding_mode"),
    .params_size = sizeof(struct center_crop),
    .parse = parse_or_pad,
    .plan = plan,
};
