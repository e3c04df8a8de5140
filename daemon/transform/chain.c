#include "transform/chain.h"

#include <string.h>

#include "transform/args.h"

static void update_format(struct transform *transform)
{
    const struct chain_state *state = &transform->state;
    format_set_values(&transform->format, state->dtype, state->gain, state->bias);
}

struct transform *transform_new(bool channels_last)
{
    struct transform *transform = calloc(1, sizeof(*transform));
    if (!transform)
        return NULL;
    transform->state = (struct chain_state){.dtype = DTYPE_UINT8, .gain = {1, 1, 1}};
    transform->format.interleaved = channels_last;
    update_format(transform);
    return transform;
}

static void drop_steps_from(struct transform *transform, uint32_t count)
{
    while (transform->step_count > count)
        free(transform->steps[--transform->step_count].params);
}

void transform_free(struct transform *transform)
{
    if (transform)
        drop_steps_from(transform, 0);
    free(transform);
}

static int find_op(const json_t *step, const struct op **op, struct error *error)
{
    const char *name = json_string_value(json_object_get(step, "op"));
    if (!name)
        return fail(error, EINVAL, "must be an object such as {\"op\": \"Resize\", \"size\": 256}");
    char known[768] = "";
    for (size_t i = 0; ops[i]; i++) {
        if (strcmp(name, ops[i]->name) == 0) {
            *op = ops[i];
            return 0;
        }
        list_name(known, sizeof(known), ops[i]->name);
    }
    return fail(error, EINVAL, "unknown operation \"%.80s\": use one of %s", name, known);
}

static int check_key(const struct op *op, const char *key, struct error *error)
{
    char known[256] = "";
    for (size_t i = 0; op->keys && op->keys[i]; i++) {
        if (strcmp(key, op->keys[i]) == 0)
            return 0;
        list_name(known, sizeof(known), op->keys[i]);
    }
    return fail(error, EINVAL, "unknown argument \"%.80s\": it takes %s", key,
                op->keys ? known : "none");
}

static int parse_arguments(struct step *step, json_t *object, struct chain_state *state,
                           struct error *error)
{
    const struct op *op = step->op;
    for (void *it = json_object_iter(object); it; it = json_object_iter_next(object, it)) {
        const char *key = json_object_iter_key(it);
        if (strcmp(key, "op") != 0 && check_key(op, key, error) < 0)
            return error->code;
    }
    if (op->params_size && !(step->params = calloc(1, op->params_size)))
        return fail_no_memory(error);
    return op->parse ? op->parse(step->params, object, state, error) : 0;
}

static int blame(const struct step *step, struct error *error)
{
    return error_prefix(error, "transform step %u (%s)", step->number, step->op->name);
}

static int add_steps(struct transform *transform, const json_t *steps, uint32_t draw_base,
                     struct chain_state *state, struct error *error)
{
    for (uint32_t i = 0; i < json_array_size(steps); i++) {
        struct step *step = &transform->steps[transform->step_count++];
        *step = (struct step){.number = i + 1};
        if (find_op(json_array_get(steps, i), &step->op, error) < 0)
            return error_prefix(error, "transform step %u", step->number);
        if (parse_arguments(step, json_array_get(steps, i), state, error) < 0)
            return blame(step, error);
        if (step->op->is_random)
            step->operation = draw_base++;
    }
    return 0;
}

int transform_append(struct transform *transform, const json_t *steps, uint32_t draw_base,
                     struct error *error)
{
    uint32_t count = transform->step_count;
    if (!json_is_array(steps))
        return fail(error, EINVAL,
                    "a transform must be an array of steps, such as "
                    "[{\"op\": \"Resize\", \"size\": 256}]");
    if (json_array_size(steps) > CHAIN_MAX_STEPS - count)
        return fail(error, EINVAL, "a transform may have %d steps at most", CHAIN_MAX_STEPS);

    struct chain_state state = transform->state;
    if (add_steps(transform, steps, draw_base, &state, error) < 0) {
        drop_steps_from(transform, count);
        return error->code;
    }
    transform->state = state;
    update_format(transform);
    return 0;
}

enum dtype transform_dtype(const struct transform *transform)
{
    return transform->state.dtype;
}

struct normalization transform_take_normalization(struct transform *transform)
{
    struct chain_state *state = &transform->state;
    struct normalization taken = {.dtype = state->dtype};
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        taken.gain[channel] = (float)state->gain[channel];
        taken.bias[channel] = (float)state->bias[channel];
        state->gain[channel] = 1;
        state->bias[channel] = 0;
    }
    state->dtype = DTYPE_UINT8;
    update_format(transform);
    return taken;
}

bool transform_fixed_size(const struct transform *transform, struct image_size *size)
{
    if (transform->state.size.width == 0)
        return false;
    *size = transform->state.size;
    return true;
}

int chain_plan(const struct transform *transform, struct draw_key key, struct image_size input,
               struct geometry *geometry, struct error *error)
{
    geometry_start(geometry, input);
    for (uint32_t i = 0; i < transform->step_count; i++) {
        const struct step *step = &transform->steps[i];
        if (!step->op->plan)
            continue;
        struct draws draws = {0};
        if (step->op->is_random)
            draws = draws_for(key, step->operation);
        if (step->op->plan(step->params, &draws, geometry, error) < 0)
            return blame(step, error);
    }
    return 0;
}
