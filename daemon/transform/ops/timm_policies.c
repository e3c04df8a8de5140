/* timm's AugmentOp and RandAugment. Its AutoAugment is a RandomChoice among lists of AugmentOps. */
#include <math.h>
#include <string.h>

#include "common/util.h"
#include "transform/exact_math.h"
#include "transform/padding.h"
#include "transform/policy/box_blur.h"
#include "transform/policy/operation.h"
#include "transform/steps.h"

#define FULL_MAGNITUDE 10.0
#define MAX_LAYERS 64
#define LEAST_SIGMA 0.1

/* How a strength, which is 1 at the full magnitude, becomes an operation's amount. */
enum rule {
    SIGNED,            /* plus or minus strength * reach */
    SIGNED_PIXELS,     /* the reach is translate_const */
    SIGNED_SHARE,      /* the reach is translate_pct of the side */
    LINEAR,            /* base + strength * reach */
    WHOLE,             /* as LINEAR, with the product truncated */
    AROUND_ONE,        /* 1 plus or minus strength * reach, and at least the base */
    CAPPED,            /* as LINEAR, with a strength of at most 1 */
    CAPPED_AND_RANDOM, /* anywhere between the base and that strength * reach */
};

static const struct kind {
    const char *name;
    enum operation operation;
    enum rule rule;
    double base, reach;
} kinds[] = {
    {"AutoContrast", AUTO_CONTRAST, LINEAR, 0, 0},
    {"Equalize", EQUALIZE, LINEAR, 0, 0},
    {"Invert", INVERT, LINEAR, 0, 0},
    {"Rotate", ROTATE, SIGNED, 0, 30},
    {"Posterize", POSTERIZE, WHOLE, 0, 4},
    {"PosterizeIncreasing", POSTERIZE, WHOLE, 4, -4},
    {"PosterizeOriginal", POSTERIZE, WHOLE, 4, 4},
    {"Solarize", SOLARIZE, WHOLE, 0, 256},
    {"SolarizeIncreasing", SOLARIZE, WHOLE, 256, -256},
    {"SolarizeAdd", SOLARIZE_ADD, WHOLE, 0, 110},
    {"Color", COLOR, LINEAR, 0.1, 1.8},
    {"ColorIncreasing", COLOR, AROUND_ONE, 0.1, 0.9},
    {"Contrast", CONTRAST, LINEAR, 0.1, 1.8},
    {"ContrastIncreasing", CONTRAST, AROUND_ONE, 0.1, 0.9},
    {"Brightness", BRIGHTNESS, LINEAR, 0.1, 1.8},
    {"BrightnessIncreasing", BRIGHTNESS, AROUND_ONE, 0.1, 0.9},
    {"Sharpness", SHARPNESS, LINEAR, 0.1, 1.8},
    {"SharpnessIncreasing", SHARPNESS, AROUND_ONE, 0.1, 0.9},
    {"ShearX", SHEAR_X, SIGNED, 0, 0.3},
    {"ShearY", SHEAR_Y, SIGNED, 0, 0.3},
    {"TranslateX", TRANSLATE_X, SIGNED_PIXELS, 0, 0},
    {"TranslateY", TRANSLATE_Y, SIGNED_PIXELS, 0, 0},
    {"TranslateXRel", TRANSLATE_X, SIGNED_SHARE, 0, 0},
    {"TranslateYRel", TRANSLATE_Y, SIGNED_SHARE, 0, 0},
    {"Desaturate", COLOR, CAPPED, 0.5, -0.5},
    {"GaussianBlur", BLUR, CAPPED, LEAST_SIGMA, BOX_BLUR_MAX_SIGMA - LEAST_SIGMA},
    {"GaussianBlurRand", BLUR, CAPPED_AND_RANDOM, LEAST_SIGMA, BOX_BLUR_MAX_SIGMA},
};

struct augment_op {
    const struct kind *kind;
    double probability, magnitude, deviation, max_magnitude;
    bool is_uniform; /* the magnitude is drawn from 0 to `magnitude` */
    double move_pixels, move_share;
    bool mixes_filters;
    struct warp_style style;
};

static int parse_kind(struct augment_op *op, const json_t *step, struct error *error)
{
    const char *names[ARRAY_SIZE(kinds) + 1] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        names[i] = kinds[i].name;
    int index = 0;
    if (!arg_get(step, "name"))
        return arg_refuse(step, "name", "an operation such as \"Rotate\"", error);
    if (arg_choice(step, "name", names, &index, error) < 0)
        return error->code;
    op->kind = &kinds[index];
    return 0;
}

static int parse_style(struct augment_op *op, const json_t *step, const struct chain_state *state,
                       struct error *error)
{
    static const char *const names[] = {
        [WARP_NEAREST] = "nearest",
        [WARP_BILINEAR] = "bilinear",
        [WARP_BICUBIC] = "bicubic",
        "random",
        NULL,
    };
    int index = WARP_BICUBIC + 1;
    if (arg_choice(step, "interpolation", names, &index, error) < 0)
        return error->code;
    op->mixes_filters = index > WARP_BICUBIC;
    op->style.filter = (enum warp_filter)MIN(index, WARP_BICUBIC);
    memset(op->style.fill, 128, sizeof(op->style.fill));
    return arg_get(step, "fill") ? arg_fill(step, state, op->style.fill, error) : 0;
}

static int parse_op(void *params, const json_t *step, struct chain_state *state,
                    struct error *error)
{
    static const struct range magnitudes = {0, 1000};
    struct augment_op *op = params;
    *op = (struct augment_op){
        .probability = 0.5,
        .magnitude = FULL_MAGNITUDE,
        .max_magnitude = FULL_MAGNITUDE,
        .move_pixels = 250,
        .move_share = 0.45,
    };
    if (require_plain_levels(state, error) < 0 || parse_kind(op, step, error) < 0 ||
        arg_number(step, "prob", (struct range){0, 1}, &op->probability, error) < 0 ||
        arg_number(step, "magnitude", magnitudes, &op->magnitude, error) < 0 ||
        arg_number(step, "magnitude_std", magnitudes, &op->deviation, error) < 0 ||
        arg_number(step, "magnitude_max", magnitudes, &op->max_magnitude, error) < 0 ||
        arg_bool(step, "magnitude_uniform", &op->is_uniform, error) < 0 ||
        arg_number(step, "translate_const", (struct range){0, ARG_MAX_SIDE}, &op->move_pixels,
                   error) < 0 ||
        arg_number(step, "translate_pct", (struct range){0, 100}, &op->move_share, error) < 0)
        return error->code;
    if (op->is_uniform && op->deviation > 0)
        return fail(error, EINVAL, "magnitude_uniform cannot go with magnitude_std: drop one");
    return parse_style(op, step, state, error);
}

static double draw_strength(const struct augment_op *op, struct draws *draws)
{
    double magnitude = op->magnitude;
    if (op->is_uniform)
        magnitude *= draw_unit(draws);
    else if (op->deviation > 0)
        magnitude += op->deviation * draw_normal(draws);
    return MIN(MAX(magnitude, 0), op->max_magnitude) / FULL_MAGNITUDE;
}

static double draw_amount(const struct augment_op *op, struct draws *draws, struct image_size size)
{
    const struct kind *kind = op->kind;
    double strength = draw_strength(op, draws), with_sign = strength * draw_sign(draws);
    switch (kind->rule) {
    case SIGNED:
        return with_sign * kind->reach;
    case SIGNED_PIXELS:
        return with_sign * op->move_pixels;
    case SIGNED_SHARE:
        return with_sign * op->move_share *
               (kind->operation == TRANSLATE_X ? size.width : size.height);
    case WHOLE:
        return kind->base + trunc(strength * kind->reach);
    case AROUND_ONE:
        return MAX(1 + with_sign * kind->reach, kind->base);
    case CAPPED:
        return kind->base + MIN(strength, 1) * kind->reach;
    case CAPPED_AND_RANDOM:
        return draw_within(draws, (struct range){kind->base, MIN(strength, 1) * kind->reach});
    case LINEAR:
        break;
    }
    return kind->base + strength * kind->reach;
}

static int plan_op(const void *params, struct draws *draws, struct geometry *geometry,
                   struct error *error)
{
    const struct augment_op *op = params;
    if (draw_unit(draws) >= op->probability)
        return 0;
    double amount = draw_amount(op, draws, geometry_size(geometry));
    struct warp_style style = op->style;
    if (op->mixes_filters)
        style.filter = draw_below(draws, 2) ? WARP_BICUBIC : WARP_BILINEAR;
    plan_operation(geometry, op->kind->operation, amount, style);
    return 0;
}

const struct op timm_augment_op = {
    .name = "TimmAugmentOp",
    .keys =
        OP_KEYS("name", "prob", "magnitude", "magnitude_std", "magnitude_max", "magnitude_uniform",
                "interpolation", "fill", "translate_const", "translate_pct"),
    .is_random = true,
    .params_size = sizeof(struct augment_op),
    .parse = parse_op,
    .plan = plan_op,
};

struct rand_augment {
    struct steps ops;
    uint32_t layer_count;
    bool is_weighted; /* if so, no operation is drawn twice */
    double weights[CHAIN_MAX_STEPS];
};

static bool holds_only_ops(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(list, i), "op"));
        if (!name || strcmp(name, timm_augment_op.name) != 0)
            return false;
    }
    return json_array_size(list) > 0;
}

static int parse_weights(struct rand_augment *policy, const json_t *step, struct error *error)
{
    uint32_t count = policy->ops.count, drawable = 0;
    bool valid = arg_numbers(step, "choice_weights", policy->weights, count) == count;
    for (uint32_t i = 0; i < count; i++) {
        valid = valid && policy->weights[i] >= 0 && policy->weights[i] <= 1e9;
        drawable += policy->weights[i] > 0;
    }
    if (!valid || drawable < policy->layer_count)
        return arg_refuse(step, "choice_weights",
                          "a number from 0 to 1e9 for each of ops, at least num_layers of them "
                          "above 0",
                          error);
    policy->is_weighted = true;
    return 0;
}

static int parse_rand_augment(void *params, const json_t *step, struct chain_state *state,
                              struct error *error)
{
    struct rand_augment *policy = params;
    policy->layer_count = 2;
    if (!holds_only_ops(arg_get(step, "ops")))
        return arg_refuse(step, "ops", "a list of TimmAugmentOp steps", error);
    if (steps_append(&policy->ops, arg_get(step, "ops"), 0, state, error) < 0 ||
        arg_count(step, "num_layers", 0, MAX_LAYERS, &policy->layer_count, error) < 0)
        return error->code;
    return arg_get(step, "choice_weights") ? parse_weights(policy, step, error) : 0;
}

/* Draws an index by weight, and zeroes its weight. At least one weight must be positive. */
static uint32_t take_by_weight(struct draws *draws, double *weights, uint32_t count)
{
    double total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += weights[i];
    double left = draw_unit(draws) * total;
    uint32_t taken = 0;
    for (uint32_t i = 0; i < count && left >= 0; i++) {
        taken = weights[i] > 0 ? i : taken;
        left -= weights[i];
    }
    weights[taken] = 0;
    return taken;
}

static int plan_rand_augment(const void *params, struct draws *draws, struct geometry *geometry,
                             struct error *error)
{
    const struct rand_augment *policy = params;
    uint32_t count = policy->ops.count;
    double weights[CHAIN_MAX_STEPS];
    memcpy(weights, policy->weights, count * sizeof(*weights));
    for (uint32_t layer = 0; layer < policy->layer_count; layer++) {
        uint64_t chosen =
            policy->is_weighted ? take_by_weight(draws, weights, count) : draw_below(draws, count);
        plan_op(policy->ops.items[chosen].params, draws, geometry, error);
    }
    return 0;
}

static void cleanup_rand_augment(void *params)
{
    struct rand_augment *policy = params;
    steps_cleanup(&policy->ops);
}

const struct op timm_rand_augment_op = {
    .name = "TimmRandAugment",
    .keys = OP_KEYS("ops", "num_layers", "choice_weights"),
    .is_random = true,
    .params_size = sizeof(struct rand_augment),
    .parse = parse_rand_augment,
    .plan = plan_rand_augment,
    .cleanup = cleanup_rand_augment,
};
