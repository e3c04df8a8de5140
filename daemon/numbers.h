/* Converts elements from one dtype to another, and notices what would be lost. */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "value.h"

enum rounding {
    ROUND_NOTHING,
    ROUND_FLOATS, /* to narrower floats */
    ROUND_ALL,    /* integers to floats too */
};

/*
 * Converts the first `count` elements of `from`. Fails with -EINVAL at one that does not survive;
 * no rounding lets a finite number become infinite. `out` need not be aligned.
 */
int numbers_convert(const struct value *from, size_t count, enum dtype to, enum rounding rounding,
                    uint8_t *out, struct error *error);
