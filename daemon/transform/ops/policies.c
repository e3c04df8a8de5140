/* torchvision's RandAugment, TrivialAugmentWide and AutoAugment. */
#include <math.h>

#include "transform/args.h"
#include "transform/exact_math.h"
#include "transform/policy/learned.h"

#define MAX_BINS 65535
#define MAX_OPERATIONS 64

/* The amounts at the highest magnitude bin. */
struct limits {
    double shear, angle, enhancement, bits_dropped;
    double move_pixels, move_share; /* one of them is 0 */
};

static const struct limits usual = {0.3, 30, 0.9, 4, .move_share = 150.0 / 331.0};
static const struct limits wide = {0.99, 135, 0.99, 6, .move_pixels = 32};

struct policy {
    const struct limits *limits;
    uint32_t bin_count, version;
    struct warp_style style;
    uint32_t operation_count, bin; /* RandAugment's */
    int learned;                   /* AutoAugment's */
};

static int parse_common(struct policy *policy, const json_t *step, const struct chain_state *state,
                        struct error *error)
{
    policy->version = 2;
    if (require_plain_levels(state, error) < 0 ||
        arg_count(step, "num_magnitude_bins", 2, MAX_BINS, &policy->bin_count, error) < 0 ||
        arg_count(step, "version", 1, 2, &policy->version, error) < 0)
        return error->code;
    return arg_warp_style(step, state, &policy->style, error);
}

static int parse_rand_augment(void *params, const json_t *step, struct chain_state *state,
                              struct error *error)
{
    struct policy *policy = params;
    *policy = (struct policy){&usual, .bin_count = 31, .operation_count = 2, .bin = 9};
    if (parse_common(policy, step, state, error) < 0 ||
        arg_count(step, "num_ops", 0, MAX_OPERATIONS, &policy->operation_count, error) < 0 ||
        arg_count(step, "magnitude", 0, MAX_BINS - 1, &policy->bin, error) < 0)
        return error->code;
    if (policy->bin >= policy->bin_count)
        return fail(error, EINVAL, "magnitude is %u, but must be under num_magnitude_bins, %u",
                    policy->bin, policy->bin_count);
    return 0;
}

static int parse_trivial_augment(void *params, const json_t *step, struct chain_state *state,
                                 struct error *error)
{
    struct policy *policy = params;
    *policy = (struct policy){&wide, .bin_count = 31};
    return parse_common(policy, step, state, error);
}

static int parse_auto_augment(void *params, const json_t *step, struct chain_state *state,
                              struct error *error)
{
    static const char *const names[] = {
        [POLICY_IMAGENET] = "imagenet",
        [POLICY_CIFAR10] = "cifar10",
        [POLICY_SVHN] = "svhn",
        NULL,
    };
    struct policy *policy = params;
    *policy = (struct policy){&usual, .bin_count = LEARNED_BINS};
    if (arg_choice(step, "policy", names, &policy->learned, error) < 0)
        return error->code;
    return parse_common(policy, step, state, error);
}

/* torch.linspace(), bit-exact in float32, since callers truncate the result. */
static double linspace_at(double first, double last, uint32_t bin, uint32_t bin_count)
{
    float from = (float)first, to = (float)last;
    double step = (to - from) / (float)(bin_count - 1);
    return (float)(bin < bin_count / 2 ? from + step * bin : to - step * (bin_count - 1 - bin));
}

static double amount_for(const struct policy *policy, enum operation operation, uint32_t bin,
                         double sign, struct image_size size)
{
    const struct limits *limits = policy->limits;
    uint32_t bins = policy->bin_count;
    switch (operation) {
    case SHEAR_X:
    case SHEAR_Y:
        return sign * linspace_at(0, limits->shear, bin, bins);
    case TRANSLATE_X:
    case TRANSLATE_Y: {
        uint32_t side = operation == TRANSLATE_X ? size.width : size.height;
        return sign *
               floor(linspace_at(0, limits->move_pixels + limits->move_share * side, bin, bins));
    }
    case ROTATE:
        return sign * linspace_at(0, limits->angle, bin, bins);
    case BRIGHTNESS:
    case COLOR:
    case CONTRAST:
    case SHARPNESS:
        return 1 + sign * linspace_at(0, limits->enhancement, bin, bins);
    case POSTERIZE:
        return 8 - round_half_even((float)bin / (float)((bins - 1) / limits->bits_dropped));
    case SOLARIZE:
        /* Where v1's threshold is a whole level, v2's is often just above it. */
        return policy->version == 1 ? linspace_at(255, 0, bin, bins)
                                    : 255 * linspace_at(1, 0, bin, bins);
    default:
        return 0;
    }
}

static void plan_bin(const struct policy *policy, enum operation operation, uint32_t bin,
                     struct draws *draws, struct geometry *geometry)
{
    double amount = amount_for(policy, operation, bin, draw_sign(draws), geometry_size(geometry));
    plan_operation(geometry, operation, amount, policy->style);
}

static enum operation draw_operation(struct draws *draws)
{
    return (enum operation)draw_below(draws, INVERT);
}

static int plan_rand_augment(const void *params, struct draws *draws, struct geometry *geometry,
                             struct error *error)
{
    const struct policy *policy = params;
    for (uint32_t i = 0; i < policy->operation_count; i++)
        plan_bin(policy, draw_operation(draws), policy->bin, draws, geometry);
    return 0;
}

static int plan_trivial_augment(const void *params, struct draws *draws, struct geometry *geometry,
                                struct error *error)
{
    const struct policy *policy = params;
    enum operation operation = draw_operation(draws);
    plan_bin(policy, operation, (uint32_t)draw_below(draws, policy->bin_count), draws, geometry);
    return 0;
}

static int plan_auto_augment(const void *params, struct draws *draws, struct geometry *geometry,
                             struct error *error)
{
    const struct policy *policy = params;
    const struct learned_operation *chosen =
        learned_policies[policy->learned][draw_below(draws, SUB_POLICIES)];
    for (size_t i = 0; i < SUB_POLICY_LENGTH; i++) {
        if (draw_below(draws, 10) < chosen[i].chance)
            plan_bin(policy, chosen[i].operation, chosen[i].bin, draws, geometry);
    }
    return 0;
}

const struct op rand_augment_op = {
    .name = "RandAugment",
    .keys =
        OP_KEYS("num_ops", "magnitude", "num_magnitude_bins", "interpolation", "fill", "version"),
    .is_random = true,
    .params_size = sizeof(struct policy),
    .parse = parse_rand_augment,
    .plan = plan_rand_augment,
};

const struct op trivial_augment_wide_op = {
    .name = "TrivialAugmentWide",
    .keys = OP_KEYS("num_magnitude_bins", "interpolation", "fill", "version"),
    .is_random = true,
    .params_size = sizeof(struct policy),
    .parse = parse_trivial_augment,
    .plan = plan_trivial_augment,
};

const struct op auto_augment_op = {
    .name = "AutoAugment",
    .keys = OP_KEYS("policy", "interpolation", "fill", "version"),
    .is_random = true,
    .params_size = sizeof(struct policy),
    .parse = parse_auto_augment,
    .plan = plan_auto_augment,
};
