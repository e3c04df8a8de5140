/* Steps that choose among lists of other steps. RandomApply chooses between its list and none. */
#include "common/cleanup.h"
#include "transform/args.h"
#include "transform/steps.h"

struct branch {
    struct steps steps;
    double bound; /* the first branch whose bound exceeds the draw is taken */
};

struct choice {
    size_t count;
    struct branch *branches;
};

static void cleanup(void *params)
{
    struct choice *choice = params;
    for (size_t i = 0; i < choice->count; i++)
        steps_cleanup(&choice->branches[i].steps);
    free(choice->branches);
}

static int make_branches(struct choice *choice, size_t count, const struct chain_state *state,
                         struct error *error)
{
    if (state->depth == CHAIN_MAX_DEPTH)
        return fail(error, EINVAL, "steps may be nested %d deep at most", CHAIN_MAX_DEPTH);
    if (!(choice->branches = calloc(count, sizeof(*choice->branches))))
        return fail_no_memory(error);
    choice->count = count;
    return 0;
}

/* Parses a branch from state `before` into `after`, whose step count keeps accumulating. */
static int parse_branch(struct branch *branch, const json_t *steps,
                        const struct chain_state *before, struct chain_state *after,
                        struct error *error)
{
    uint32_t step_count = after->step_count;
    *after = *before;
    after->step_count = step_count;
    after->depth++;
    int result = steps_append(&branch->steps, steps, 0, after, error);
    after->depth--;
    return result;
}

static bool same_values(const struct chain_state *a, const struct chain_state *b)
{
    bool same = a->dtype == b->dtype && a->channels == b->channels && a->is_tensor == b->is_tensor;
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
        same = same && a->gain[channel] == b->gain[channel] && a->bias[channel] == b->bias[channel];
    return same;
}

/* Reduces `state` to what holds after either branch. */
static int merge(struct chain_state *state, const struct chain_state *other, struct error *error)
{
    if (!same_values(state, other))
        return fail(error, EINVAL,
                    "images would differ in type, channels or normalisation: move the steps that "
                    "change those out of it, and use Grayscale with 3 channels");
    if (state->size.width != other->size.width || state->size.height != other->size.height)
        state->size = (struct image_size){0};
    state->is_patched |= other->is_patched;
    return 0;
}

static int parse_apply(void *params, const json_t *step, struct chain_state *state,
                       struct error *error)
{
    struct choice *choice = params;
    const struct chain_state before = *state;
    const json_t *steps = arg_get(step, "transforms");
    if (!json_is_array(steps))
        return arg_refuse(step, "transforms", "an array of steps", error);
    if (make_branches(choice, 1, state, error) < 0)
        return error->code;
    choice->branches->bound = 0.5;
    if (arg_probability(step, &choice->branches->bound, error) < 0 ||
        parse_branch(choice->branches, steps, &before, state, error) < 0)
        return error->code;
    return choice->branches->bound < 1 ? merge(state, &before, error) : 0;
}

static int parse_weights(struct choice *choice, const json_t *step, struct error *error)
{
    const json_t *given = arg_get(step, "p");
    bool valid = !given || json_array_size(given) == choice->count;
    double total = 0;
    for (size_t i = 0; valid && i < choice->count; i++) {
        const json_t *item = json_array_get(given, i);
        double weight = given ? json_number_value(item) : 1;
        valid = (!given || json_is_number(item)) && weight >= 0 && weight <= 1e100;
        choice->branches[i].bound = total += weight;
    }
    if (!valid || total == 0)
        return arg_refuse(step, "p", "a weight for each transform, none negative and not all 0",
                          error);
    for (size_t i = 0; i < choice->count; i++)
        choice->branches[i].bound /= total;
    return 0;
}

static int parse_choice(void *params, const json_t *step, struct chain_state *state,
                        struct error *error)
{
    struct choice *choice = params;
    const struct chain_state before = *state;
    const json_t *options = arg_get(step, "transforms");
    size_t count = json_array_size(options);
    if (count == 0 || count > CHAIN_MAX_STEPS)
        return arg_refuse(step, "transforms", "an array of 1 to 255 steps or arrays of steps",
                          error);
    if (make_branches(choice, count, state, error) < 0 || parse_weights(choice, step, error) < 0)
        return error->code;
    for (size_t i = 0; i < count; i++) {
        json_t *option = json_array_get(options, i);
        json_auto_t *steps = json_is_array(option) ? json_incref(option) : json_pack("[O]", option);
        if (!steps)
            return fail_no_memory(error);
        const struct chain_state earlier = *state;
        if (parse_branch(&choice->branches[i], steps, &before, state, error) < 0)
            return error_prefix(error, "choice %zu", i + 1);
        if (i > 0 && merge(state, &earlier, error) < 0)
            return error->code;
    }
    return 0;
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    const struct choice *choice = params;
    double drawn = draw_unit(draws);
    /* Nested steps get their own key, so that they do not affect other steps' draws. */
    struct draw_key key = {.seed = draw_bits(draws)};
    for (size_t i = 0; i < choice->count; i++) {
        if (drawn < choice->branches[i].bound)
            return steps_plan(&choice->branches[i].steps, key, geometry, error);
    }
    return 0;
}

const struct op random_apply_op = {
    .name = "RandomApply",
    .keys = OP_KEYS("transforms", "p"),
    .is_random = true,
    .holds_steps = true,
    .params_size = sizeof(struct choice),
    .parse = parse_apply,
    .plan = plan,
    .cleanup = cleanup,
};

const struct op random_choice_op = {
    .name = "RandomChoice",
    .keys = OP_KEYS("transforms", "p"),
    .is_random = true,
    .holds_steps = true,
    .params_size = sizeof(struct choice),
    .parse = parse_choice,
    .plan = plan,
    .cleanup = cleanup,
};
