/* Parses numbers, and converts elements from one dtype to another without silent loss. */
#pragma once

#include <stdbool.h>

#include "base/value.h"
#include "common/error.h"

enum rounding {
    ROUND_NOTHING,
    ROUND_FLOATS, /* floats may round to narrower floats */
    ROUND_ALL,    /* integers may round to floats too */
};

/*
 * Converts the first `count` elements of `from`. Returns 0, or -EINVAL if an element would change
 * by more than `rounding` allows; a finite number may never become infinite. `out` need not be
 * aligned.
 */
int numbers_convert(const struct value *from, size_t count, enum dtype to, enum rounding rounding,
                    uint8_t *out, struct error *error);

/* Whether every element is from 0 to `largest`, which is not negative. */
bool numbers_are_within(const struct value *integers, int64_t largest);

/*
 * Replaces a text value with the int64 or float64 that it spells, with any white space around it.
 * False if it spells none; the value is then invalid.
 */
bool numbers_parse(struct value *value, bool is_float);
