#include "source/arrow/feature.h"

#include <string.h>

static bool has_type(const json_t *feature, const char *type)
{
    return strcmp(json_string_value(json_object_get(feature, "_type")) ?: "", type) == 0;
}

bool feature_is(const json_t *features, const char *column, const char *type)
{
    return has_type(json_object_get(features, column), type);
}

const char *feature_image_mode(const json_t *features, const char *column)
{
    const json_t *feature = json_object_get(features, column);
    return has_type(feature, "Image") ? json_string_value(json_object_get(feature, "mode")) : NULL;
}

const json_t *feature_classes(const json_t *features, const char *column)
{
    const json_t *feature = json_object_get(features, column), *item;
    while ((item = json_array_get(feature, 0) ?: json_object_get(feature, "feature")))
        feature = item;
    return has_type(feature, "ClassLabel") ? json_object_get(feature, "names") : NULL;
}

int feature_compare(const json_t *features, const json_t *first, const char *column,
                    struct error *error)
{
    const json_t *classes = feature_classes(features, column);
    const json_t *first_classes = feature_classes(first, column);
    if ((classes || first_classes) && !json_equal(classes, first_classes))
        return fail(error, EINVAL,
                    "its classes for '%s' differ from the first's: cast both to the same features",
                    column);
    if (feature_is(features, column, "Image") != feature_is(first, column, "Image") ||
        strcmp(feature_image_mode(features, column) ?: "",
               feature_image_mode(first, column) ?: "") != 0)
        return fail(
            error, EINVAL,
            "its Image feature for '%s' differs from the first's: cast both to the same features",
            column);
    return 0;
}
