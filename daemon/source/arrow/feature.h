/* Hugging Face's features: a JSON object that says what each column means. It may be NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/error.h"

/* `type` is such as "Image". */
bool feature_is(const json_t *features, const char *column, const char *type);

/* The Pillow mode that an Image column is converted to, or NULL. */
const char *feature_image_mode(const json_t *features, const char *column);

/* The names of a ClassLabel column, or of lists of ClassLabel. NULL for any other. */
const json_t *feature_classes(const json_t *features, const char *column);

/* Fails if the two would make different labels or pixels of the column's values. */
int feature_compare(const json_t *features, const json_t *first, const char *column,
                    struct error *error);
