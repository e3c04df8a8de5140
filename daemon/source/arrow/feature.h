/* Queries Hugging Face's `features`, a JSON object that describes each column. It may be NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/error.h"

/* Whether the column's feature has this type, such as "Image". */
bool feature_is(const json_t *features, const char *column, const char *type);

/* The Pillow mode that an Image column is converted to, or NULL. */
const char *feature_image_mode(const json_t *features, const char *column);

/* The names of a ClassLabel column, or of lists of ClassLabel. NULL for any other. */
const json_t *feature_classes(const json_t *features, const char *column);

/*
 * Fails if `features` and `first` would turn the column's values into different labels or pixels.
 */
int feature_compare(const json_t *features, const json_t *first, const char *column,
                    struct error *error);
