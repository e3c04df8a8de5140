/*
 * Readers for a step's JSON arguments. An absent or null optional argument leaves the caller's
 * default in the output. Unless noted, they return 0, or -EINVAL or -ENOMEM with `error` set.
 */
#pragma once

#include "transform/op.h"

#define ARG_MAX_SIDE 65535

/* NULL if absent or null. */
const json_t *arg_get(const json_t *step, const char *key);

/* Fails with "<key> must be <expected>, not <what was given>". */
int arg_refuse(const json_t *step, const char *key, const char *expected, struct error *error);

/* Fails on any argument other than "op" and `keys`, a NULL-terminated list or NULL. */
int arg_check_keys(const json_t *step, const char *const *keys, struct error *error);

int arg_bool(const json_t *step, const char *key, bool *value, struct error *error);

struct range {
    double low, high;
};

static inline double draw_within(struct draws *draws, struct range range)
{
    return range.low + draw_unit(draws) * (range.high - range.low);
}

/* A number, or [low, high], within `bounds`. */
int arg_number(const json_t *step, const char *key, struct range bounds, double *value,
               struct error *error);
int arg_range(const json_t *step, const char *key, struct range bounds, struct range *range,
              struct error *error);

/* An integer from `least` to `most`. */
int arg_count(const json_t *step, const char *key, uint32_t least, uint32_t most, uint32_t *value,
              struct error *error);

/* "p", from 0 to 1. */
int arg_probability(const json_t *step, double *probability, struct error *error);

/* The index of a string among `names`, which end with NULL. */
int arg_choice(const json_t *step, const char *key, const char *const *names, int *index,
               struct error *error);

/*
 * These read a list of up to `capacity` items, or one bare item, and return the item count. For
 * anything else they return 0 and set no error, so that the caller can say what it expects.
 */
size_t arg_numbers(const json_t *step, const char *key, double *values, size_t capacity);
size_t arg_pixels(const json_t *step, const char *key, uint32_t least, uint32_t *values,
                  size_t capacity);

/* One number for all channels, or one for each. */
int arg_channels(const json_t *step, const char *key, double *values, struct error *error);

/* Like arg_channels(), but requires a single number if the image has one channel. */
int arg_values(const json_t *step, const char *key, const struct chain_state *state, double *values,
               struct error *error);

/* The required "size": one side of a square, or [height, width]. */
int arg_size(const json_t *step, struct image_size *size, struct error *error);

/* The arguments that arg_resize_style() reads, except "antialias". */
#define RESIZE_STYLE_KEYS "interpolation", "mask_interpolation", "vertical_first"

int arg_resize_style(const json_t *step, const struct chain_state *state,
                     struct resize_style *style, struct error *error);

/* Converts values to the 8-bit levels that represent them in `state`. False if no level does. */
bool levels_for_values(const struct chain_state *state, const double *values, uint8_t *levels);

/* For colour steps: fails unless values run from 0 to 255 in uint8, or from 0 to 1 in floats. */
int require_plain_levels(const struct chain_state *state, struct error *error);

/* Appends to a comma-separated list, for messages. */
void list_name(char *list, size_t size, const char *name);
