#include "common/util.h"
#include "transform/padding.h"

/* A negative margin crops. Cropping comes before any padding. */
struct pad {
    struct margins x, y;
    struct padding padding;
};

static struct margins cuts(struct margins margins)
{
    return (struct margins){MIN(margins.before, 0), MIN(margins.after, 0)};
}

static int64_t with_margins(uint32_t length, struct margins margins)
{
    return margins.before + length + margins.after;
}

static int padded_size(const struct pad *pad, struct image_size input, struct image_size *output,
                       struct error *error)
{
    if (with_margins(input.width, cuts(pad->x)) < 1 || with_margins(input.height, cuts(pad->y)) < 1)
        return fail(error, EINVAL, "it would cut away all of an image %u wide and %u high",
                    input.width, input.height);
    int64_t width = with_margins(input.width, pad->x), height = with_margins(input.height, pad->y);
    if (MAX(width, height) > GEOMETRY_MAX_SIDE)
        return fail(error, EINVAL, "an image %u wide and %u high is too large to pad", input.width,
                    input.height);
    *output = (struct image_size){(uint32_t)width, (uint32_t)height};
    return 0;
}

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    struct pad *pad = params;
    if (arg_margins(step, -ARG_MAX_SIDE, &pad->x, &pad->y, error) < 0)
        return error->code;
    bool grows = pad->x.before > 0 || pad->x.after > 0 || pad->y.before > 0 || pad->y.after > 0;
    if (arg_padding(step, state, grows, &pad->padding, error) < 0)
        return error->code;
    return state->size.width ? padded_size(pad, state->size, &state->size, error) : 0;
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    const struct pad *pad = params;
    struct image_size input = geometry_size(geometry), output = {0};
    if (padded_size(pad, input, &output, error) < 0)
        return error->code;
    struct margins x = cuts(pad->x), y = cuts(pad->y);
    geometry_crop(geometry, (struct image_rect){(uint32_t)-x.before, (uint32_t)-y.before,
                                                (uint32_t)with_margins(input.width, x),
                                                (uint32_t)with_margins(input.height, y)});
    geometry_crop_padded(geometry, x.before - pad->x.before, y.before - pad->y.before, output,
                         pad->padding);
    return 0;
}

const struct op pad_op = {
    .name = "Pad",
    .keys = OP_KEYS("padding", "fill", "padding_mode"),
    .params_size = sizeof(struct pad),
    .parse = parse,
    .plan = plan,
};
