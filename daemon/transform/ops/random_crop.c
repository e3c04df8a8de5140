#include "common/util.h"
#include "transform/padding.h"

struct random_crop {
    struct image_size size;
    struct margins x, y;
    bool pad_if_needed;
    struct padding padding;
};

static bool may_pad(const struct random_crop *crop)
{
    return crop->pad_if_needed || crop->x.before || crop->x.after || crop->y.before ||
           crop->y.after;
}

/* Where the crop may start, both ends included. */
struct start_range {
    int64_t first, last;
};

static struct start_range start_range_for(const struct random_crop *crop, struct margins margins,
                                          uint32_t length, uint32_t bound)
{
    int64_t shortfall = length - (margins.before + bound + margins.after);
    int64_t extra = crop->pad_if_needed ? MAX(shortfall, 0) : 0;
    return (struct start_range){-margins.before - extra, bound + margins.after + extra - length};
}

static int check_fits(const struct random_crop *crop, struct image_size input, struct error *error)
{
    struct start_range x = start_range_for(crop, crop->x, crop->size.width, input.width);
    struct start_range y = start_range_for(crop, crop->y, crop->size.height, input.height);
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
    if (arg_size(step, &crop->size, error) < 0 ||
        (arg_get(step, "padding") && arg_margins(step, 0, &crop->x, &crop->y, error) < 0) ||
        arg_bool(step, "pad_if_needed", &crop->pad_if_needed, error) < 0 ||
        arg_padding(step, state, may_pad(crop), &crop->padding, error) < 0 ||
        (state->size.width && check_fits(crop, state->size, error) < 0))
        return error->code;
    state->size = crop->size;
    return 0;
}

static int64_t draw_place(struct draws *draws, struct start_range start_range)
{
    return start_range.first +
           (int64_t)draw_below(draws, (uint64_t)(start_range.last - start_range.first + 1));
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    const struct random_crop *crop = params;
    struct image_size input = geometry_size(geometry);
    if (check_fits(crop, input, error) < 0)
        return error->code;
    int64_t y = draw_place(draws, start_range_for(crop, crop->y, crop->size.height, input.height));
    int64_t x = draw_place(draws, start_range_for(crop, crop->x, crop->size.width, input.width));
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
