/*
 * Readers for a step's arguments. Where an optional argument is absent or null, the output keeps
 * the default that the caller put there.
 */
#pragma once

#include "transform/op.h"

#define ARG_MAX_SIDE 65535

/* NULL if absent or null. */
const json_t *arg_get(const json_t *step, const char *key);

/* Fails with "<key> must be <expected>, not <what was given>". */
int arg_refuse(const json_t *step, const char *key, const char *expected, struct error *error);

/* Refuses any argument but "op" and `keys`, which may be NULL and end with NULL. */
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

/* A whole number. */
int arg_count(const json_t *step, const char *key, uint32_t least, uint32_t most, uint32_t *value,
              struct error *error);

/* "p", from 0 to 1. */
int arg_probability(const json_t *step, double *probability, struct error *error);

/* The index of a string among `names`, which end with NULL. */
int arg_choice(const json_t *step, const char *key, const char *const *names, int *index,
               struct error *error);

/*
 * These take a list of up to `capacity` items, or one bare item, and return how many there were.
 * They return 0 for anything else, so that the caller can say what it expects.
 */
size_t arg_numbers(const json_t *step, const char *key, double *values, size_t capacity);
size_t arg_pixels(const json_t *step, const char *key, uint32_t least, uint32_t *values,
                  size_t capacity);

/* One number for all channels, or one for each. */
int arg_channels(const json_t *step, const char *key, double *values, struct error *error);

/* The same, but refuses three for an image that has one channel. */
int arg_values(const json_t *step, const char *key, const struct chain_state *state, double *values,
               struct error *error);

/* The required "size": one side of a square, or [height, width]. */
int arg_size(const json_t *step, struct image_size *size, struct error *error);

/* The arguments that arg_resize_style() reads, but for "antialias". */
#define RESIZE_STYLE_KEYS "interpolation", "mask_interpolation", "vertical_first"

int arg_resize_style(const json_t *step, const struct chain_state *state,
                     struct resize_style *style, struct error *error);

/* The levels that stand for these values at this point in the chain. False if there are none. */
bool levels_for_values(const struct chain_state *state, const double *values, uint8_t *levels);

/* For steps on colours: fails unless values here run from 0 for black to 255, or to 1 in floats. */
int require_plain_levels(const struct chain_state *state, struct error *error);

/* Appends to a comma-separated list, for messages. */
void list_name(char *list, size_t size, const char *name);
