/* Converts elements from one dtype to another, and detects loss. */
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
