/* torchvision's and timm's RandomErasing, which differ only in their arguments and defaults. */
#include <math.h>
#include <string.h>

#include "transform/args.h"
#include "transform/exact_math.h"
#include "transform/noise.h"

#define TRIES 10

enum filling {
    FILL_VALUE,
    FILL_RANDOM_COLOR,
    FILL_NOISE,
    FILL_LEVELS, /* done between passes, so any step may follow */
};

struct erasing {
    double probability;
    struct range scale, log_ratio;
    uint32_t min_count, max_count;
    enum filling filling;
    double value[IMAGE_CHANNELS];
    uint8_t levels[IMAGE_CHANNELS];
    struct level_values units;
};

static const struct range shares = {0, 1}, ratios = {1e-6, 1e6};

static int finish(struct erasing *erasing, struct range ratio, struct chain_state *state,
                  struct error *error)
{
    erasing->log_ratio = (struct range){exact_log(ratio.low), exact_log(ratio.high)};
    if (erasing->filling == FILL_LEVELS)
        return 0;
    if (state->dtype == DTYPE_UINT8)
        return fail(error, EINVAL,
                    "a uint8 image can be erased with whole numbers from 0 to 255 only: move the "
                    "step after the conversion to floats");
    memcpy(erasing->units.gain, state->gain, sizeof(state->gain));
    memcpy(erasing->units.bias, state->bias, sizeof(state->bias));
    state->is_patched = true;
    return 0;
}

static int parse_value(struct erasing *erasing, const json_t *step, const struct chain_state *state,
                       struct error *error)
{
    const json_t *given = arg_get(step, "value");
    if (json_is_string(given)) {
        erasing->filling = FILL_NOISE;
        if (strcmp(json_string_value(given), "random") != 0)
            return arg_refuse(step, "value", "numbers or \"random\"", error);
        return 0;
    }
    if (given && arg_values(step, "value", state, erasing->value, error) < 0)
        return error->code;
    if (!state->is_patched && levels_for_values(state, erasing->value, erasing->levels))
        erasing->filling = FILL_LEVELS;
    return 0;
}

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    struct erasing *erasing = params;
    *erasing = (struct erasing){0.5, .scale = {0.02, 0.33}, .min_count = 1, .max_count = 1};
    struct range ratio = {0.3, 3.3};
    bool inplace = false; /* accepted and ignored */
    if (arg_probability(step, &erasing->probability, error) < 0 ||
        arg_range(step, "scale", shares, &erasing->scale, error) < 0 ||
        arg_range(step, "ratio", ratios, &ratio, error) < 0 ||
        arg_bool(step, "inplace", &inplace, error) < 0 ||
        parse_value(erasing, step, state, error) < 0)
        return error->code;
    return finish(erasing, ratio, state, error);
}

static int parse_count(const json_t *step, const char *key, uint32_t least, uint32_t *count,
                       struct error *error)
{
    if (arg_get(step, key) &&
        (!arg_pixels(step, key, least, count, 1) || *count > GEOMETRY_MAX_PATCHES))
        return arg_refuse(step, key, "an integer with 0 <= min_count <= max_count <= 64", error);
    return 0;
}

static int parse_timm(void *params, const json_t *step, struct chain_state *state,
                      struct error *error)
{
    static const char *const modes[] = {
        [FILL_VALUE] = "const", [FILL_RANDOM_COLOR] = "rand", [FILL_NOISE] = "pixel", NULL};
    struct erasing *erasing = params;
    *erasing = (struct erasing){0.5, .scale = {0.02, 1.0 / 3}, .min_count = 1};
    struct range ratio = {.low = 0.3};
    int mode = FILL_VALUE;
    if (arg_number(step, "probability", shares, &erasing->probability, error) < 0 ||
        arg_number(step, "min_area", shares, &erasing->scale.low, error) < 0 ||
        arg_number(step, "max_area", shares, &erasing->scale.high, error) < 0 ||
        arg_number(step, "min_aspect", ratios, &ratio.low, error) < 0 ||
        arg_choice(step, "mode", modes, &mode, error) < 0 ||
        parse_count(step, "min_count", 0, &erasing->min_count, error) < 0)
        return error->code;
    ratio.high = 1 / ratio.low;
    erasing->max_count = erasing->min_count;
    if (arg_number(step, "max_aspect", ratios, &ratio.high, error) < 0 ||
        parse_count(step, "max_count", erasing->min_count, &erasing->max_count, error) < 0)
        return error->code;
    bool is_black = mode == FILL_VALUE && state->dtype == DTYPE_UINT8;
    erasing->filling = is_black ? FILL_LEVELS : (enum filling)mode;
    return finish(erasing, ratio, state, error);
}

/* False if there is nothing to erase. */
static bool draw_box(const struct erasing *erasing, struct draws *draws, struct image_size size,
                     uint32_t count, struct image_rect *box)
{
    for (int i = 0; i < TRIES; i++) {
        double area = (double)pixel_count(size) * draw_within(draws, erasing->scale) / count;
        double ratio = exact_exp(draw_within(draws, erasing->log_ratio));
        double height = round_half_even(sqrt(area * ratio));
        double width = round_half_even(sqrt(area / ratio));
        if (height >= size.height || width >= size.width)
            continue;
        box->width = (uint32_t)width;
        box->height = (uint32_t)height;
        box->y = (uint32_t)draw_below(draws, size.height - box->height + 1);
        box->x = (uint32_t)draw_below(draws, size.width - box->width + 1);
        return box->width > 0 && box->height > 0;
    }
    return false;
}

struct filled_box {
    struct image_rect box;
    uint8_t levels[IMAGE_CHANNELS];
};

static void fill_box(const void *args, const struct canvas *canvas)
{
    const struct filled_box *filled = args;
    struct image_rect box = filled->box;
    size_t stride = (size_t)canvas->output_size.width * IMAGE_CHANNELS;
    uint8_t *top = canvas->output + box.y * stride + (size_t)box.x * IMAGE_CHANNELS;
    for (size_t x = 0; x < box.width; x++)
        memcpy(top + x * IMAGE_CHANNELS, filled->levels, IMAGE_CHANNELS);
    for (size_t y = 1; y < box.height; y++)
        memcpy(top + y * stride, top, (size_t)box.width * IMAGE_CHANNELS);
}

static void erase(const struct erasing *erasing, struct draws *draws, struct image_rect box,
                  struct geometry *geometry)
{
    if (erasing->filling == FILL_LEVELS) {
        struct filled_box filled = {.box = box};
        memcpy(filled.levels, erasing->levels, sizeof(filled.levels));
        geometry_add_effect(geometry, &(struct effect){.apply = fill_box, .in_place = true},
                            &filled, sizeof(filled));
        return;
    }
    struct patch patch = {box, &erasing->units, .is_noise = erasing->filling == FILL_NOISE};
    patch.noise_key = draw_bits(draws);
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
        patch.value[channel] = erasing->filling == FILL_RANDOM_COLOR
                                   ? noise_table()[draw_below(draws, NOISE_VALUES)]
                                   : erasing->value[channel];
    geometry_add_patch(geometry, &patch);
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    (void)error;
    const struct erasing *erasing = params;
    if (draw_unit(draws) >= erasing->probability)
        return 0;
    uint32_t count = erasing->min_count +
                     (uint32_t)draw_below(draws, erasing->max_count - erasing->min_count + 1);
    for (uint32_t i = 0; i < count; i++) {
        struct image_rect box;
        if (draw_box(erasing, draws, geometry_size(geometry), count, &box))
            erase(erasing, draws, box, geometry);
    }
    return 0;
}

const struct op random_erasing_op = {
    .name = "RandomErasing",
    .keys = OP_KEYS("p", "scale", "ratio", "value", "inplace"),
    .is_random = true,
    .may_follow_patches = true,
    .params_size = sizeof(struct erasing),
    .parse = parse,
    .plan = plan,
};

const struct op timm_random_erasing_op = {
    .name = "TimmRandomErasing",
    .keys = OP_KEYS("probability", "min_area", "max_area", "min_aspect", "max_aspect", "mode",
                    "min_count", "max_count"),
    .is_random = true,
    .may_follow_patches = true,
    .params_size = sizeof(struct erasing),
    .parse = parse_timm,
    .plan = plan,
};
