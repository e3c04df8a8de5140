#include "transform/args.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"

const json_t *arg_get(const json_t *step, const char *key)
{
    const json_t *value = json_object_get(step, key);
    return json_is_null(value) ? NULL : value;
}

int arg_refuse(const json_t *step, const char *key, const char *expected, struct error *error)
{
    const json_t *value = json_object_get(step, key);
    if (!value)
        return fail(error, EINVAL, "%s is missing: give %s", key, expected);
    AUTO_FREE char *given = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    if (!given)
        return fail_no_memory(error);
    return fail(error, EINVAL, "%s must be %s, not %.80s", key, expected, given);
}

static int check_key(const char *const *keys, const char *key, struct error *error)
{
    char known[256] = "";
    for (size_t i = 0; keys && keys[i]; i++) {
        if (strcmp(key, keys[i]) == 0)
            return 0;
        list_name(known, sizeof(known), keys[i]);
    }
    return fail(error, EINVAL, "unknown argument \"%.80s\": it takes %s", key,
                keys ? known : "none");
}

int arg_check_keys(const json_t *step, const char *const *keys, struct error *error)
{
    json_t *object = (json_t *)step;
    for (void *it = json_object_iter(object); it; it = json_object_iter_next(object, it)) {
        const char *key = json_object_iter_key(it);
        if (strcmp(key, "op") != 0 && check_key(keys, key, error) < 0)
            return error->code;
    }
    return 0;
}

int arg_bool(const json_t *step, const char *key, bool *value, struct error *error)
{
    const json_t *given = arg_get(step, key);
    if (!given)
        return 0;
    if (!json_is_boolean(given))
        return arg_refuse(step, key, "true or false", error);
    *value = json_is_true(given);
    return 0;
}

int arg_number(const json_t *step, const char *key, struct range bounds, double *value,
               struct error *error)
{
    const json_t *given = arg_get(step, key);
    if (!given)
        return 0;
    double number = json_number_value(given);
    if (json_is_number(given) && number >= bounds.low && number <= bounds.high) {
        *value = number;
        return 0;
    }
    char expected[64];
    snprintf(expected, sizeof(expected), "a number from %g to %g", bounds.low, bounds.high);
    return arg_refuse(step, key, expected, error);
}

int arg_range(const json_t *step, const char *key, struct range bounds, struct range *range,
              struct error *error)
{
    if (!arg_get(step, key))
        return 0;
    double ends[2];
    if (arg_numbers(step, key, ends, 2) == 2 && bounds.low <= ends[0] && ends[0] <= ends[1] &&
        ends[1] <= bounds.high) {
        *range = (struct range){ends[0], ends[1]};
        return 0;
    }
    char expected[80];
    snprintf(expected, sizeof(expected), "[low, high] with %g <= low <= high <= %g", bounds.low,
             bounds.high);
    return arg_refuse(step, key, expected, error);
}

int arg_count(const json_t *step, const char *key, uint32_t least, uint32_t most, uint32_t *value,
              struct error *error)
{
    const json_t *given = arg_get(step, key);
    if (!given)
        return 0;
    json_int_t count = json_integer_value(given);
    if (json_is_integer(given) && count >= least && count <= most) {
        *value = (uint32_t)count;
        return 0;
    }
    char expected[64];
    snprintf(expected, sizeof(expected), "an integer from %u to %u", least, most);
    return arg_refuse(step, key, expected, error);
}

int arg_probability(const json_t *step, double *probability, struct error *error)
{
    return arg_number(step, "p", (struct range){0, 1}, probability, error);
}

void list_name(char *list, size_t size, const char *name)
{
    size_t used = strlen(list);
    snprintf(list + used, size - used, "%s%s", used ? ", " : "", name);
}

int arg_choice(const json_t *step, const char *key, const char *const *names, int *index,
               struct error *error)
{
    const json_t *given = arg_get(step, key);
    if (!given)
        return 0;
    char list[768] = "";
    for (int i = 0; names[i]; i++) {
        if (json_is_string(given) && strcmp(json_string_value(given), names[i]) == 0) {
            *index = i;
            return 0;
        }
        list_name(list, sizeof(list), names[i]);
    }
    char expected[sizeof(list) + 8];
    snprintf(expected, sizeof(expected), "one of %s", list);
    return arg_refuse(step, key, expected, error);
}

static size_t item_count(const json_t *given)
{
    return json_is_array(given) ? json_array_size(given) : given != NULL;
}

static const json_t *item_at(const json_t *given, size_t index)
{
    return json_is_array(given) ? json_array_get(given, index) : given;
}

size_t arg_numbers(const json_t *step, const char *key, double *values, size_t capacity)
{
    const json_t *given = arg_get(step, key);
    size_t count = item_count(given);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = item_at(given, i);
        if (i == capacity || !json_is_number(item))
            return 0;
        values[i] = json_number_value(item);
    }
    return count;
}

size_t arg_pixels(const json_t *step, const char *key, uint32_t least, uint32_t *values,
                  size_t capacity)
{
    const json_t *given = arg_get(step, key);
    size_t count = item_count(given);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = item_at(given, i);
        json_int_t value = json_integer_value(item);
        if (i == capacity || !json_is_integer(item) || value < least || value > ARG_MAX_SIDE)
            return 0;
        values[i] = (uint32_t)value;
    }
    return count;
}

int arg_channels(const json_t *step, const char *key, double *values, struct error *error)
{
    size_t count = arg_numbers(step, key, values, IMAGE_CHANNELS);
    if (count != 1 && count != IMAGE_CHANNELS)
        return arg_refuse(step, key, "one number or three (images are RGB)", error);
    for (size_t channel = count; channel < IMAGE_CHANNELS; channel++)
        values[channel] = values[0];
    return 0;
}

int arg_values(const json_t *step, const char *key, const struct chain_state *state, double *values,
               struct error *error)
{
    if (state->channels == 1 && item_count(arg_get(step, key)) != 1)
        return arg_refuse(step, key, "one number (the image has one channel here)", error);
    return arg_channels(step, key, values, error);
}

int arg_size(const json_t *step, struct image_size *size, struct error *error)
{
    uint32_t sides[2];
    size_t count = arg_pixels(step, "size", 1, sides, ARRAY_SIZE(sides));
    if (count == 0)
        return arg_refuse(step, "size", "an integer from 1 to 65535 or [height, width]", error);
    *size = (struct image_size){.width = sides[count - 1], .height = sides[0]};
    return 0;
}

int arg_resize_style(const json_t *step, const struct chain_state *state,
                     struct resize_style *style, struct error *error)
{
    static const char *const names[] = {"bilinear", "bicubic", "nearest", "nearest-exact", NULL};
    static const enum filter on_images[] = {FILTER_BILINEAR, FILTER_BICUBIC, FILTER_NEAREST,
                                            FILTER_NEAREST};
    static const enum filter on_tensors[] = {FILTER_BILINEAR, FILTER_BICUBIC, FILTER_TORCH_NEAREST,
                                             FILTER_TORCH_NEAREST_EXACT};
    const int first_nearest = 2;
    int index = 0, mask_index = -1;
    bool antialias = true;
    if (arg_choice(step, "interpolation", names, &index, error) < 0 ||
        arg_bool(step, "antialias", &antialias, error) < 0 ||
        arg_choice(step, "mask_interpolation", names + first_nearest, &mask_index, error) < 0 ||
        arg_bool(step, "vertical_first", &style->may_go_vertically_first, error) < 0)
        return error->code;
    style->filter = state->is_tensor ? on_tensors[index] : on_images[index];
    style->mask_filter = mask_index < 0 ? FILTER_NEAREST : on_tensors[first_nearest + mask_index];

    if (style->filter == FILTER_BICUBIC && state->dtype != DTYPE_UINT8)
        return fail(error, EINVAL,
                    "bicubic overshoots the range of floats, and resizing is done on 8-bit pixels: "
                    "move the step before the conversion to floats");

    /* torchvision honours the flag only here: Pillow always antialiases, and nearest never does. */
    if (!antialias && state->is_tensor && !filter_is_nearest(style->filter))
        return fail(error, EINVAL, "resizing is always antialiased: set antialias to true");
    return 0;
}

bool levels_for_values(const struct chain_state *state, const double *values, uint8_t *levels)
{
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        double exact = (values[channel] - state->bias[channel]) / state->gain[channel];
        double level = floor(exact + 0.5);
        if (!(level >= 0 && level <= 255 && fabs(exact - level) < 1e-3))
            return false;
        levels[channel] = (uint8_t)level;
    }
    return true;
}

int require_plain_levels(const struct chain_state *state, struct error *error)
{
    double gain = state->dtype == DTYPE_UINT8 ? 1 : 1.0 / 255;
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        if (state->gain[channel] != gain || state->bias[channel] != 0)
            return fail(error, EINVAL,
                        "it needs uint8, or floats from 0 to 1: move it before the steps that "
                        "convert and normalise");
    }
    return 0;
}
