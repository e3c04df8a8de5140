#include "transform/steps.h"

#include <string.h>

#include "common/cleanup.h"
#include "transform/args.h"

static void drop_steps_from(struct steps *steps, uint32_t count)
{
    while (steps->count > count) {
        struct step *step = &steps->items[--steps->count];
        if (step->params && step->op->cleanup)
            step->op->cleanup(step->params);
        free(step->params);
    }
}

void steps_cleanup(struct steps *steps)
{
    drop_steps_from(steps, 0);
    free(TAKE(steps->items));
}

static int find_op(const json_t *step, const struct op **op, struct error *error)
{
    const char *name = json_string_value(json_object_get(step, "op"));
    if (!name)
        return fail(error, EINVAL, "must be an object such as {\"op\": \"Resize\", \"size\": 256}");
    char known[900] = "";
    for (size_t i = 0; ops[i]; i++) {
        if (strcmp(name, ops[i]->name) == 0) {
            *op = ops[i];
            return 0;
        }
        list_name(known, sizeof(known), ops[i]->name);
    }
    return fail(error, EINVAL, "unknown operation \"%.80s\": use one of %s", name, known);
}

static int parse_arguments(struct step *step, json_t *object, struct chain_state *state,
                           struct error *error)
{
    const struct op *op = step->op;
    if (arg_check_keys(object, op->keys, error) < 0)
        return error->code;
    if (state->is_patched && op->plan && !op->may_follow_patches && !op->holds_steps)
        return fail(error, EINVAL,
                    "it cannot follow erasing with values that no 8-bit pixel has: move it before "
                    "the erasing");
    if (op->params_size && !(step->params = calloc(1, op->params_size)))
        return fail_no_memory(error);
    return op->parse ? op->parse(step->params, object, state, error) : 0;
}

static int prefix_with_step(const struct step *step, struct error *error)
{
    return error_prefix(error, "transform step %u (%s)", step->number, step->op->name);
}

static int hash_piece(const char *text, size_t size, void *hash)
{
    for (size_t i = 0; i < size; i++)
        *(uint64_t *)hash = mix64(*(uint64_t *)hash + (uint8_t)text[i]);
    return 0;
}

static int add_steps(struct steps *steps, const json_t *array, uint32_t draw_base,
                     struct chain_state *state, struct error *error)
{
    for (uint32_t i = 0; i < json_array_size(array); i++) {
        struct step *step = &steps->items[steps->count++];
        *step = (struct step){.number = i + 1};
        if (find_op(json_array_get(array, i), &step->op, error) < 0)
            return error_prefix(error, "transform step %u", step->number);
        if (parse_arguments(step, json_array_get(array, i), state, error) < 0)
            return prefix_with_step(step, error);
        step->is_patched = state->is_patched;
        if (step->op->is_random)
            step->operation = draw_base++;
        else if (json_dump_callback(json_array_get(array, i), hash_piece, &step->text_hash,
                                    JSON_SORT_KEYS) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

int steps_append(struct steps *steps, const json_t *array, uint32_t draw_base,
                 struct chain_state *state, struct error *error)
{
    if (!json_is_array(array))
        return fail(error, EINVAL,
                    "a transform must be an array of steps, such as "
                    "[{\"op\": \"Resize\", \"size\": 256}]");
    size_t added = json_array_size(array);
    if (added > CHAIN_MAX_STEPS - state->step_count)
        return fail(error, EINVAL, "a transform may have %d steps at most", CHAIN_MAX_STEPS);
    if (added == 0)
        return 0;
    state->step_count += (uint32_t)added;

    uint32_t count = steps->count;
    struct step *items = realloc(steps->items, (count + added) * sizeof(*items));
    if (!items)
        return fail_no_memory(error);
    steps->items = items;
    int result = add_steps(steps, array, draw_base, state, error);
    if (result < 0)
        drop_steps_from(steps, count);
    return result;
}

int steps_plan(const struct steps *steps, struct draw_key key, struct geometry *geometry,
               struct error *error)
{
    for (uint32_t i = 0; i < steps->count; i++) {
        const struct step *step = &steps->items[i];
        if (!step->op->plan)
            continue;
        struct draws draws = {0};
        if (step->op->is_random)
            draws = draws_for(key, step->operation);
        if (step->op->plan(step->params, &draws, geometry, error) < 0)
            return prefix_with_step(step, error);
    }
    return 0;
}
