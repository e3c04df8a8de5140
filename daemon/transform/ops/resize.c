#include "common/util.h"
#include "transform/args.h"

struct resize {
    struct image_size size; /* if both sides are given */
    uint32_t short_side, max_size;
    struct resize_style style;
};

static int resized_size(const struct resize *resize, struct image_size input,
                        struct image_size *output, struct error *error)
{
    if (resize->size.width) {
        *output = resize->size;
        return 0;
    }
    uint64_t short_side = MIN(input.width, input.height);
    uint64_t long_side = MAX(input.width, input.height);
    if (resize->short_side) {
        long_side = resize->short_side * long_side / short_side;
        short_side = resize->short_side;
    }
    if (resize->max_size && (!resize->short_side || long_side > resize->max_size)) {
        short_side = resize->max_size * short_side / long_side;
        long_side = resize->max_size;
    }
    if (short_side == 0 || long_side > GEOMETRY_MAX_SIDE)
        return fail(error, EINVAL,
                    "an image %u wide and %u high is too thin to keep its shape: give size as "
                    "[height, width]",
                    input.width, input.height);
    *output = input.width <= input.height
                  ? (struct image_size){(uint32_t)short_side, (uint32_t)long_side}
                  : (struct image_size){(uint32_t)long_side, (uint32_t)short_side};
    return 0;
}

static int parse_sizes(struct resize *resize, const json_t *step, struct error *error)
{
    if (arg_get(step, "max_size") && !arg_pixels(step, "max_size", 1, &resize->max_size, 1))
        return arg_refuse(step, "max_size", "an integer from 1 to 65535", error);
    if (resize->max_size && !arg_get(step, "size"))
        return 0;

    struct image_size size;
    if (arg_size(step, &size, error) < 0)
        return error->code;
    if (json_array_size(arg_get(step, "size")) == 2)
        resize->size = size;
    else
        resize->short_side = size.width;

    if (resize->max_size && resize->size.width)
        return fail(error, EINVAL, "max_size cannot go with a size of [height, width]: drop one");
    if (resize->max_size && resize->max_size <= resize->short_side)
        return arg_refuse(step, "max_size", "greater than size", error);
    return 0;
}

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    struct resize *resize = params;
    if (parse_sizes(resize, step, error) < 0 ||
        arg_resize_style(step, state, &resize->style, error) < 0)
        return error->code;
    if (resize->size.width || state->size.width)
        return resized_size(resize, state->size, &state->size, error);
    return 0;
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    (void)draws;
    const struct resize *resize = params;
    struct image_size size;
    if (resized_size(resize, geometry_size(geometry), &size, error) < 0)
        return error->code;
    geometry_resize(geometry, size, resize->style);
    return 0;
}

const struct op resize_op = {
    .name = "Resize",
    .keys = OP_KEYS("size", RESIZE_STYLE_KEYS, "max_size", "antialias"),
    .params_size = sizeof(struct resize),
    .parse = parse,
    .plan = plan,
};
