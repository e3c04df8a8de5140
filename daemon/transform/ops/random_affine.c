/* RandomAffine, and RandomRotation. */
#include <math.h>

#include "common/util.h"
#include "transform/args.h"
#include "transform/exact_math.h"
#include "transform/warp/plan.h"

#define MAX_ANGLE 1e5
#define MAX_PIVOT 1e9

struct random_affine {
    struct range angle, scale, shear_x, shear_y;
    double move_x, move_y; /* the largest translation, as a fraction of each side */
    struct pivot pivot;
    bool expand;
    struct warp_style style;
};

static bool all_within(const double *values, size_t count, double low, double high)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i] < low || values[i] > high)
            return false;
    }
    return true;
}

/* Reads one number n as the range [-n, n], or a list as the ends of up to `capacity` ranges. */
static int parse_angles(const json_t *step, const char *key, struct range *ranges, size_t capacity,
                        struct error *error)
{
    double ends[4] = {0};
    size_t count = arg_numbers(step, key, ends, 2 * capacity);
    if (count == 1) {
        ends[1] = ends[0];
        ends[0] = -ends[0];
    }
    if (count == 0 || count == 3 || ends[0] > ends[1] || ends[2] > ends[3] ||
        !all_within(ends, count, -MAX_ANGLE, MAX_ANGLE))
        return arg_refuse(step, key,
                          capacity == 1 ? "an angle from 0 to 1e5, or [low, high]"
                                        : "an angle from 0 to 1e5, [low, high] for x, or [low, "
                                          "high, low, high] for x and y",
                          error);
    for (size_t i = 0; i < capacity; i++)
        ranges[i] = (struct range){ends[2 * i], ends[2 * i + 1]};
    return 0;
}

static int parse_pair(const json_t *step, const char *key, struct range bounds,
                      const char *expected, double *x, double *y, struct error *error)
{
    double pair[2] = {0};
    if (arg_get(step, key) && (arg_numbers(step, key, pair, ARRAY_SIZE(pair)) != 2 ||
                               !all_within(pair, 2, bounds.low, bounds.high)))
        return arg_refuse(step, key, expected, error);
    *x = pair[0];
    *y = pair[1];
    return 0;
}

static int parse_common(struct random_affine *affine, const json_t *step,
                        const struct chain_state *state, struct error *error)
{
    affine->style.edge.has_fill = true;
    affine->pivot.is_given = arg_get(step, "center") != NULL;
    if (parse_angles(step, "degrees", &affine->angle, 1, error) < 0 ||
        parse_pair(step, "center", (struct range){-MAX_PIVOT, MAX_PIVOT}, "[x, y] in pixels",
                   &affine->pivot.x, &affine->pivot.y, error) < 0)
        return error->code;
    return arg_warp_style(step, state, &affine->style, error);
}

static int parse_rotation(void *params, const json_t *step, struct chain_state *state,
                          struct error *error)
{
    struct random_affine *affine = params;
    if (parse_common(affine, step, state, error) < 0 ||
        arg_bool(step, "expand", &affine->expand, error) < 0)
        return error->code;
    if (affine->expand)
        state->size = (struct image_size){0};
    return 0;
}

static int parse_affine(void *params, const json_t *step, struct chain_state *state,
                        struct error *error)
{
    struct random_affine *affine = params;
    struct range shears[2] = {0};
    affine->scale = (struct range){1, 1};
    if (parse_common(affine, step, state, error) < 0 ||
        parse_pair(step, "translate", (struct range){0, 1},
                   "[share of the width, share of the height], each from 0 to 1", &affine->move_x,
                   &affine->move_y, error) < 0 ||
        arg_range(step, "scale", (struct range){1e-6, 1e6}, &affine->scale, error) < 0 ||
        (arg_get(step, "shear") && parse_angles(step, "shear", shears, 2, error) < 0))
        return error->code;
    affine->shear_x = shears[0];
    affine->shear_y = shears[1];
    return 0;
}

/* Rounds to float32 as torchvision does, which matters where a range is a single value. */
static double draw_single(struct draws *draws, struct range range)
{
    return (float)draw_within(draws, range);
}

static double draw_move(struct draws *draws, double most)
{
    double move = draw_single(draws, (struct range){-most, most});
    return copysign(round_half_even(fabs(move)), move);
}

static int plan_random_rotation(const void *params, struct draws *draws, struct geometry *geometry,
                                struct error *error)
{
    const struct random_affine *affine = params;
    struct image_size size = geometry_size(geometry);
    if (affine->expand && size.width + size.height + 2 > GEOMETRY_MAX_SIDE)
        return fail(error, EINVAL, "an image %u wide and %u high is too large to expand",
                    size.width, size.height);
    struct rotation rotation = {draw_single(draws, affine->angle), affine->pivot, affine->expand};
    plan_rotation(geometry, rotation, affine->style);
    return 0;
}

static int plan_random_affine(const void *params, struct draws *draws, struct geometry *geometry,
                              struct error *error)
{
    const struct random_affine *affine = params;
    struct image_size size = geometry_size(geometry);
    struct motion motion = {.pivot = affine->pivot};
    motion.angle = draw_single(draws, affine->angle);
    motion.move_x = draw_move(draws, affine->move_x * size.width);
    motion.move_y = draw_move(draws, affine->move_y * size.height);
    motion.scale = draw_single(draws, affine->scale);
    motion.shear_x = draw_single(draws, affine->shear_x);
    motion.shear_y = draw_single(draws, affine->shear_y);
    plan_motion(geometry, motion, affine->style);
    return 0;
}

const struct op random_rotation_op = {
    .name = "RandomRotation",
    .keys = OP_KEYS("degrees", "expand", "center", WARP_STYLE_KEYS),
    .is_random = true,
    .params_size = sizeof(struct random_affine),
    .parse = parse_rotation,
    .plan = plan_random_rotation,
};

const struct op random_affine_op = {
    .name = "RandomAffine",
    .keys = OP_KEYS("degrees", "translate", "scale", "shear", "center", WARP_STYLE_KEYS),
    .is_random = true,
    .params_size = sizeof(struct random_affine),
    .parse = parse_affine,
    .plan = plan_random_affine,
};
