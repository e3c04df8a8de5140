#include "common/util.h"
#include "transform/args.h"
#include "transform/color.h"

static const struct property {
    const char *key;
    double neutral;
    struct range bounds;
    void (*plan)(struct geometry *geometry, double amount);
    void (*plan_on_tensor)(struct geometry *geometry, double amount);
} properties[] = {
    {"brightness", 1, {0, 1e6}, plan_brightness, plan_brightness},
    {"contrast", 1, {0, 1e6}, plan_contrast, plan_contrast},
    {"saturation", 1, {0, 1e6}, plan_saturation, plan_saturation},
    {"hue", 0, {-0.5, 0.5}, plan_hue, plan_tensor_hue},
};

#define PROPERTIES ARRAY_SIZE(properties)

struct color_jitter {
    struct range ranges[PROPERTIES];
    bool on_tensor;
};

static int parse_property(const struct property *property, const json_t *step, struct range *range,
                          struct error *error)
{
    double neutral = property->neutral, spread = 0;
    if (json_is_array(arg_get(step, property->key)))
        return arg_range(step, property->key, property->bounds, range, error);
    if (arg_number(step, property->key, (struct range){0, property->bounds.high}, &spread, error) <
        0)
        return error->code;
    *range = (struct range){MAX(neutral - spread, property->bounds.low), neutral + spread};
    return 0;
}

static int parse(void *params, const json_t *step, struct chain_state *state, struct error *error)
{
    struct color_jitter *jitter = params;
    jitter->on_tensor = state->is_tensor;
    for (size_t i = 0; i < PROPERTIES; i++) {
        if (parse_property(&properties[i], step, &jitter->ranges[i], error) < 0)
            return error->code;
    }
    return require_plain_levels(state, error);
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    (void)error;
    const struct color_jitter *jitter = params;
    size_t waiting[PROPERTIES] = {0, 1, 2, 3};
    for (size_t count = PROPERTIES; count > 0; count--) {
        size_t *drawn = &waiting[draw_below(draws, count)];
        const struct property *property = &properties[*drawn];
        struct range range = jitter->ranges[*drawn];
        if (range.low != property->neutral || range.high != property->neutral)
            (jitter->on_tensor ? property->plan_on_tensor
                               : property->plan)(geometry, draw_within(draws, range));
        *drawn = waiting[count - 1];
    }
    return 0;
}

const struct op color_jitter_op = {
    .name = "ColorJitter",
    .keys = OP_KEYS("brightness", "contrast", "saturation", "hue"),
    .is_random = true,
    .params_size = sizeof(struct color_jitter),
    .parse = parse,
    .plan = plan,
};
