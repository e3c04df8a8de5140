#include "common/util.h"
#include "transform/args.h"

struct margins {
    int64_t before, after;
};

struct random_crop {
    struct image_size size;
    struct margins x, y;
    bool pad_if_needed;
    struct padding padding;
};

static int parse_margins(struct random_crop *crop, const json_t *step, struct error *error)
{
    if (!arg_get(step, "padding"))
        return 0;
    uint32_t sides[4];
    size_t count = arg_pixels(step, "padding", 0, sides, ARRAY_SIZE(sides));
    if (count == 0 || count == 3)
        return arg_refuse(step, "padding",
                          "an integer from 0 to 65535, [sides, top and bottom] or "
                          "[left, top, right, bottom]",
                          error);
    crop->x = (struct margins){sides[0], sides[2 % count]};
    crop->y = (struct margins){sides[1 % count], sides[3 % count]};
    return 0;
}

static bool may_pad(const struct random_crop *crop)
{
    return crop->pad_if_needed || crop->x.before || crop->x.after || crop->y.before ||
           crop->y.after;
}

static int parse_padding(struct random_crop *crop, const json_t *step,
                         const struct chain_state *state, struct error *error)
{
    static const char *const modes[] = {
        [PADDING_CONSTANT] = "constant",
        [PADDING_EDGE] = "edge",
        [PADDING_REFLECT] = "reflect",
        [PADDING_SYMMETRIC] = "symmetric",
        NULL,
    };
    int mode = PADDING_CONSTANT;
    double fill[IMAGE_CHANNELS] = {0};
    if (arg_choice(step, "padding_mode", modes, &mode, error) < 0 ||
        (arg_get(step, "fill") && arg_channels(step, "fill", fill, error) < 0))
        return error->code;
    crop->padding.mode = (enum padding_mode)mode;

    if (mode != PADDING_CONSTANT || !may_pad(crop) ||
        levels_for_values(state, fill, crop->padding.fill))
        return 0;
    if (state->dtype == DTYPE_UINT8)
        return arg_refuse(step, "fill", "whole numbers from 0 to 255", error);
    return fail(error, EINVAL,
                "padding is done on 8-bit pixels, and none has the value of fill here: move the "
                "crop before the steps that convert and normalise, with a fill from 0 to 255");
}

/* Where the crop may start, both ends included. */
struct places {
    int64_t first, last;
};

static struct places places_for(const struct random_crop *crop, struct margins margins,
                                uint32_t length, uint32_t bound)
{
    int64_t shortfall = length - (margins.before + bound + margins.after);
    int64_t extra = crop->pad_if_needed ? MAX(shortfall, 0) : 0;
    return (struct places){-margins.before - extra, bound + margins.after + extra - length};
}

static int check_fits(const struct random_crop *crop, struct image_size input, struct error *error)
{
    struct places x = places_for(crop, crop->x, crop->size.width, input.width);
    struct places y = places_for(crop, crop->y, crop->size.height, input.height);
    if (x.first <= x.last && y.first <= y.last)
        return 0;
    return fail(error, EINVAL,
                "a crop %u wide and %u high does not fit an image %u wide and %u high: set "
                "pad_if_needed, or resize first",
                crop->size.width, crop->size.height, input.width, input.height);
}

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    struct random_crop *crop = params;
    if (arg_size(step, &crop->size, error) < 0 || parse_margins(crop, step, error) < 0 ||
        arg_bool(step, "pad_if_needed", &crop->pad_if_needed, error) < 0 ||
        parse_padding(crop, step, state, error) < 0 ||
        (state->size.width && check_fits(crop, state->size, error) < 0))
        return error->code;
    state->size = crop->size;
    return 0;
}

static int64_t draw_place(struct draws *draws, struct places places)
{
    return places.first + (int64_t)draw_below(draws, (uint64_t)(places.last - places.first + 1));
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    const struct random_crop *crop = params;
    struct image_size input = geometry_size(geometry);
    if (check_fits(crop, input, error) < 0)
        return error->code;
    int64_t y = draw_place(draws, places_for(crop, crop->y, crop->size.height, input.height));
    int64_t x = draw_place(draws, places_for(crop, crop->x, crop->size.width, input.width));
    geometry_crop_padded(geometry, x, y, crop->size, crop->padding);
    return 0;
}

const struct op random_crop_op = {
    .name = "RandomCrop",
    .keys = OP_KEYS("size", "padding", "pad_if_needed", "fill", "padding_mode"),
    .is_random = true,
    .params_size = sizeof(struct random_crop),
    .parse = parse,
    .plan = plan,
};
