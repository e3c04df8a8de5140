/* timm's resize to cover a box or to fit in it, with a random change of scale and shape. */
#include <math.h>

#include "common/util.h"
#include "transform/args.h"
#include "transform/exact_math.h"

struct keep_ratio {
    struct image_size box;
    double longest; /* 0 to cover the box, 1 to fit in it */
    struct resize_style style;
    double scale_probability, aspect_probability;
    struct range scale, log_aspect;
    bool scales_area; /* `scale` is then the fraction of the area that the box holds */
};

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    static const struct range unit = {0, 1}, factors = {1e-6, 1e6};
    struct keep_ratio *resize = params;
    struct range aspect = {0.9, 1.11};
    resize->scale = (struct range){0.85, 1.05};
    if (arg_size(step, &resize->box, error) < 0 ||
        arg_number(step, "longest", unit, &resize->longest, error) < 0 ||
        arg_resize_style(step, state, &resize->style, error) < 0 ||
        arg_number(step, "random_scale_prob", unit, &resize->scale_probability, error) < 0 ||
        arg_range(step, "random_scale_range", factors, &resize->scale, error) < 0 ||
        arg_bool(step, "random_scale_area", &resize->scales_area, error) < 0 ||
        arg_number(step, "random_aspect_prob", unit, &resize->aspect_probability, error) < 0 ||
        arg_range(step, "random_aspect_range", factors, &aspect, error) < 0)
        return error->code;
    resize->log_aspect = (struct range){exact_log(aspect.low), exact_log(aspect.high)};
    state->size = (struct image_size){0};
    return 0;
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    const struct keep_ratio *resize = params;
    double scale = 1, widening = 1;
    if (draw_unit(draws) < resize->scale_probability) {
        scale = draw_within(draws, resize->scale);
        scale = resize->scales_area ? 1 / sqrt(scale) : scale;
    }
    if (draw_unit(draws) < resize->aspect_probability)
        widening = sqrt(exact_exp(draw_within(draws, resize->log_aspect)));

    struct image_size input = geometry_size(geometry);
    double across = (double)input.width / resize->box.width;
    double down = (double)input.height / resize->box.height;
    double shrink = MAX(across, down) * resize->longest + MIN(across, down) * (1 - resize->longest);
    double width = MAX(round_half_even(input.width * (scale * widening) / shrink), 1);
    double height = MAX(round_half_even(input.height * (scale / widening) / shrink), 1);
    if (MAX(width, height) > GEOMETRY_MAX_SIDE)
        return fail(error, EINVAL, "an image %u wide and %u high is too thin to keep its shape",
                    input.width, input.height);
    geometry_resize(geometry, (struct image_size){(uint32_t)width, (uint32_t)height},
                    resize->style);
    return 0;
}

const struct op resize_keep_ratio_op = {
    .name = "ResizeKeepRatio",
    .keys = OP_KEYS("size", "longest", RESIZE_STYLE_KEYS, "random_scale_prob", "random_scale_range",
                    "random_scale_area", "random_aspect_prob", "random_aspect_range"),
    .is_random = true,
    .params_size = sizeof(struct keep_ratio),
    .parse = parse,
    .plan = plan,
};
