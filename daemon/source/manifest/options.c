#include "source/manifest/options.h"

static bool is_list_of_names(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return json_array_size(list) > 0;
}

int manifest_options_parse(const struct source_request *request, struct manifest_options *options,
                           struct error *error)
{
    *options = (struct manifest_options){.suffix = ""};
    if (!json_object_get(request->options, "manifest"))
        return source_refuse_options(request, error);
    int exact_names = false;
    json_error_t problem;
    if (json_unpack_ex(request->options, &problem, JSON_STRICT,
                       "{s:{s?s, s?s, s?s, s?s, s?s, s?o, s?b}}", "manifest", "root",
                       &options->root, "suffix", &options->suffix, "path_column",
                       &options->path_column, "label_column", &options->label_column,
                       "label_separator", &options->label_separator, "columns", &options->columns,
                       "exact_names", &exact_names) < 0)
        return fail(error, EINVAL,
                    "a manifest takes root, suffix, columns, path_column, label_column, "
                    "label_separator and exact_names: %s",
                    problem.text);
    options->exact_names = exact_names;
    if (options->root && *options->root != '/')
        return fail(error, EINVAL, "a manifest's root must be absolute, unlike '%s'",
                    options->root);
    if (options->columns && !is_list_of_names(options->columns))
        return fail(error, EINVAL, "a manifest's columns must be a list of names");
    if (options->label_separator && !*options->label_separator)
        return fail(error, EINVAL, "a manifest's label_separator must not be empty");
    return 0;
}
