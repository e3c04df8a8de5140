#include "transform/chain.h"

void chain_update_format(struct transform *transform)
{
    const struct chain_state *state = &transform->state;
    transform->format.channels = state->channels;
    transform->format.interleaved = transform->channels_last && state->channels > 1;
    format_set_values(&transform->format, state->dtype, state->gain, state->bias);
}

struct transform *transform_new(bool channels_last)
{
    struct transform *transform = calloc(1, sizeof(*transform));
    if (!transform)
        return NULL;
    transform->state =
        (struct chain_state){.dtype = DTYPE_UINT8, .channels = IMAGE_CHANNELS, .gain = {1, 1, 1}};
    transform->channels_last = channels_last;
    chain_update_format(transform);
    return transform;
}

void transform_free(struct transform *transform)
{
    if (transform && !transform->borrows_steps)
        steps_cleanup(&transform->steps);
    free(transform);
}

int transform_append(struct transform *transform, const json_t *steps, uint32_t draw_base,
                     struct error *error)
{
    struct chain_state state = transform->state;
    if (steps_append(&transform->steps, steps, draw_base, &state, error) < 0)
        return error->code;
    transform->state = state;
    chain_update_format(transform);
    return 0;
}

enum dtype transform_dtype(const struct transform *transform)
{
    return transform->state.dtype;
}

uint32_t transform_channels(const struct transform *transform)
{
    return transform->state.channels;
}

bool transform_can_defer_normalization(const struct transform *transform)
{
    const struct chain_state *state = &transform->state;
    return state->dtype != DTYPE_UINT8 && state->channels == IMAGE_CHANNELS && !state->is_patched;
}

struct normalization transform_normalization(const struct transform *transform)
{
    const struct chain_state *state = &transform->state;
    struct normalization normalization = {.dtype = state->dtype};
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        normalization.gain[channel] = (float)state->gain[channel];
        normalization.bias[channel] = (float)state->bias[channel];
    }
    return normalization;
}

bool transform_is_random(const struct transform *transform)
{
    bool is_random = false;
    for (uint32_t i = 0; i < transform->steps.count; i++)
        is_random |= transform->steps.items[i].op->is_random;
    return is_random;
}

struct normalization transform_take_normalization(struct transform *transform)
{
    struct chain_state *state = &transform->state;
    struct normalization taken = transform_normalization(transform);
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        state->gain[channel] = 1;
        state->bias[channel] = 0;
    }
    state->dtype = DTYPE_UINT8;
    chain_update_format(transform);
    return taken;
}

void transform_make_mask(struct transform *transform, uint8_t fill)
{
    transform->is_mask = true;
    transform->mask_fill = fill;
    transform->state.channels = 1;
    transform_take_normalization(transform);
}

/*
 * Counts the leading non-random steps, up to the last that changes pixels. Leaving out later
 * conversions lets chains that differ only in those share a cache.
 */
static uint32_t count_fixed_steps(const struct steps *steps)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < steps->count && !steps->items[i].op->is_random; i++)
        count = steps->items[i].op->plan ? i + 1 : count;
    return count;
}

int transform_split(const struct transform *transform, bool may_have_early_steps,
                    struct split_transform *split)
{
    struct steps steps = transform->steps;
    uint32_t count = may_have_early_steps ? count_fixed_steps(&steps) : 0;
    AUTO(transform) struct transform *early = transform_new(true);
    struct transform *late = early ? malloc(sizeof(*late)) : NULL;
    if (!late)
        return -ENOMEM;
    *late = *transform;
    early->borrows_steps = late->borrows_steps = true;
    early->steps = (struct steps){count, steps.items};
    if (count > 0)
        late->steps = (struct steps){steps.count - count, steps.items + count};
    *split = (struct split_transform){TAKE(early), late, 0};
    for (uint32_t i = 0; i < count; i++)
        split->early_hash = mix64(split->early_hash + steps.items[i].text_hash);
    return 0;
}

bool transform_fixed_size(const struct transform *transform, struct image_size *size)
{
    if (transform->state.size.width == 0)
        return false;
    *size = transform->state.size;
    return true;
}

void chain_write_patches(const struct transform *transform, const struct geometry *geometry,
                         void *output)
{
    struct patch_target target = {&transform->format, transform->state.gain, transform->state.bias,
                                  geometry_size(geometry), output};
    for (uint32_t i = 0; i < geometry->patch_count; i++)
        patch_write(&geometry->patches[i], &target);
}

/* The steps from the first that writes a patch. None of the later steps changes a level. */
static struct steps erasing_steps(const struct transform *transform)
{
    struct steps rest = transform->steps;
    while (rest.count > 0 && !rest.items->is_patched)
        rest = (struct steps){rest.count - 1, rest.items + 1};
    return rest;
}

bool transform_defer_erasing(struct transform *transform)
{
    struct steps erasing = erasing_steps(transform);
    transform->defers_erasing = erasing.count > 0 && !erasing.items->op->holds_steps;
    return transform->defers_erasing;
}

void transform_erase(const struct transform *transform, struct draw_key key,
                     struct image_size output_size, void *output)
{
    struct steps erasing = erasing_steps(transform);
    struct geometry geometry;
    struct error ignored; /* chain_plan() made the same draws, and reported any error */
    geometry_start(&geometry, output_size);
    if (steps_plan(&erasing, key, &geometry, &ignored) == 0)
        chain_write_patches(transform, &geometry, output);
}

int chain_plan(const struct transform *transform, struct draw_key key, struct image_size input,
               struct geometry *geometry, struct error *error)
{
    geometry_start(geometry, input);
    geometry->is_mask = transform->is_mask;
    geometry->mask_fill = transform->mask_fill;
    if (steps_plan(&transform->steps, key, geometry, error) < 0)
        return error->code;
    if (geometry->overflowed)
        return fail(error, EINVAL, "the transform does too much to one image: use fewer steps");
    return 0;
}
