#include <math.h>

#include "common/util.h"
#include "transform/args.h"
#include "transform/exact_math.h"

#define TRIES 10

struct resized_crop {
    struct image_size size;
    struct range scale, ratio, log_ratio;
    struct resize_style style;
};

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    struct resized_crop *crop = params;
    crop->scale = (struct range){0.08, 1};
    crop->ratio = (struct range){3.0 / 4, 4.0 / 3};
    if (arg_size(step, &crop->size, error) < 0 ||
        arg_range(step, "scale", (struct range){0, 1e6}, &crop->scale, error) < 0 ||
        arg_range(step, "ratio", (struct range){1e-6, 1e6}, &crop->ratio, error) < 0 ||
        arg_resize_style(step, state, &crop->style, error) < 0)
        return error->code;
    crop->log_ratio = (struct range){exact_log(crop->ratio.low), exact_log(crop->ratio.high)};
    state->size = crop->size;
    return 0;
}

static bool try_box(const struct resized_crop *crop, struct draws *draws, struct image_size input,
                    struct image_rect *box)
{
    double area = (double)input.width * input.height * draw_within(draws, crop->scale);
    double ratio = exact_exp(draw_within(draws, crop->log_ratio));
    double width = round_half_even(sqrt(area * ratio));
    double height = round_half_even(sqrt(area / ratio));
    if (width < 1 || width > input.width || height < 1 || height > input.height)
        return false;
    box->width = (uint32_t)width;
    box->height = (uint32_t)height;
    box->y = (uint32_t)draw_below(draws, input.height - box->height + 1);
    box->x = (uint32_t)draw_below(draws, input.width - box->width + 1);
    return true;
}

/* The largest box whose ratio is allowed. */
static struct image_rect central_box(const struct resized_crop *crop, struct image_size input)
{
    uint32_t width = input.width, height = input.height;
    double ratio = (double)width / height;
    if (ratio < crop->ratio.low)
        height = (uint32_t)MAX(round_half_even(width / crop->ratio.low), 1);
    else if (ratio > crop->ratio.high)
        width = (uint32_t)MAX(round_half_even(height * crop->ratio.high), 1);
    return (struct image_rect){(input.width - width) / 2, (input.height - height) / 2, width,
                               height};
}

static struct image_rect draw_box(const struct resized_crop *crop, struct draws *draws,
                                  struct image_size input)
{
    struct image_rect box;
    for (int i = 0; i < TRIES; i++) {
        if (try_box(crop, draws, input, &box))
            return box;
    }
    return central_box(crop, input);
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    (void)error;
    const struct resized_crop *crop = params;
    geometry_crop(geometry, draw_box(crop, draws, geometry_size(geometry)));
    geometry_resize(geometry, crop->size, crop->style);
    return 0;
}

const struct op random_resized_crop_op = {
    .name = "RandomResizedCrop",
    .keys = OP_KEYS("size", "scale", "ratio", RESIZE_STYLE_KEYS, "antialias"),
    .is_random = true,
    .params_size = sizeof(struct resized_crop),
    .parse = parse,
    .plan = plan,
};
