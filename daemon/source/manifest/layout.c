#include "source/manifest/layout.h"

#include "source/manifest/paths.h"

static int refuse_name(const char *option, const char *name, const struct cells *header,
                       struct error *error)
{
    if (header->count == 0)
        return fail(error, EINVAL, "%s is '%.200s', but it has no header: pass columns= too",
                    option, name);
    char list[600] = "";
    for (size_t i = 0, used = 0; i < header->count; i++, used = strlen(list))
        snprintf(list + used, sizeof(list) - used, "%s'%s'", i ? ", " : "", header->items[i]);
    return fail(error, EINVAL, "%s is '%.200s', but its columns are %s", option, name, list);
}

/* A row's number or its label may name a file too, where the ids are small integers. */
static int find_id_column(const struct source_file *folder, const struct manifest_options *options,
                          const struct cells *header, const struct cells *first_row,
                          struct layout *layout, struct error *error)
{
    size_t label = header_find_label(header, NO_COLUMN, options), found = NO_COLUMN;
    for (size_t column = 0; column < header->count; column++) {
        if (column == label || !*header->items[column])
            continue;
        int exists =
            manifest_file_exists(folder, cells_at(first_row, column), options->suffix, error);
        if (exists < 0)
            return exists;
        if (exists && found != NO_COLUMN)
            return fail(error, EINVAL,
                        "both '%.200s' and '%.200s' could hold the files' ids: pass path_column=",
                        header->items[found], header->items[column]);
        found = exists ? column : found;
    }
    if (found != NO_COLUMN || layout->path == label)
        layout->path = found;
    return 0;
}

/* A column with a path-like name wins, unless it holds something else, as "image" may hold ids. */
static int choose_path(const struct source_file *folder, const struct manifest_options *options,
                       const struct cells *header, const struct cells *first_row,
                       struct layout *layout, struct error *error)
{
    size_t named = header_find_path(header, options);
    if (named == NO_COLUMN && options->path_column)
        return refuse_name("path_column", options->path_column, header, error);
    if (named == NO_COLUMN && *options->suffix &&
        find_id_column(folder, options, header, first_row, layout, error) < 0)
        return error->code;
    if (named == NO_COLUMN && layout->path == NO_COLUMN)
        return fail(error, EINVAL,
                    "its first row names no image or audio file: pass feedd.Manifest(path, "
                    "path_column=..., root=..., suffix=...), or feedd.Text for text");
    if (named == NO_COLUMN)
        return 0;
    const char *cell = cells_at(first_row, named);
    int fits = options->path_column || *options->suffix || layout->path == NO_COLUMN || !*cell ||
                       has_some_extension(cell)
                   ? 1
                   : manifest_file_exists(folder, cell, "", error);
    if (fits > 0) {
        layout->path = named;
        layout->path_is_named = true;
    }
    return fits < 0 ? fits : 0;
}

/* How many cells besides the path's hold anything. Gives the last of them. */
static size_t count_others(const struct cells *row, size_t path, size_t *last)
{
    size_t count = 0;
    for (size_t column = 0; column < row->count; column++) {
        if (column != path && *row->items[column]) {
            *last = column;
            count++;
        }
    }
    return count;
}

static int choose_named_label(const struct source_file *folder,
                              const struct manifest_options *options, const struct cells *header,
                              const struct cells *first_row, struct layout *layout,
                              struct error *error)
{
    layout->label = header_find_label(header, layout->path, options);
    if (options->label_column && layout->label == NO_COLUMN)
        return refuse_name("label_column", options->label_column, header, error);
    if (layout->label == layout->path)
        return fail(error, EINVAL, "label_column is '%.200s', which holds the paths",
                    options->label_column);
    if (layout->label == NO_COLUMN)
        return 0;
    layout->numbered = layout->label;
    const char *cell = cells_at(first_row, layout->label);
    if (options->exact_names || !has_some_extension(cell))
        return 0;
    int is_file = has_media_extension(cell) ? 1 : manifest_file_exists(folder, cell, "", error);
    if (is_file > 0) {
        layout->label = NO_COLUMN;
        layout->label_doubt = "the column that is named as the label holds paths: choose fields=, "
                              "such as feedd.Mask(key=...) for that column";
    }
    return is_file < 0 ? is_file : 0;
}

int layout_choose(const struct source_file *folder, const struct manifest_options *options,
                  const struct cells *header, const struct cells *first_row, size_t likely_path,
                  struct layout *layout, struct error *error)
{
    if (header->count > MAX_MANIFEST_COLUMNS)
        return fail(error, EINVAL, "it has %zu columns, and the limit is %d", header->count,
                    MAX_MANIFEST_COLUMNS);
    *layout = (struct layout){likely_path, NO_COLUMN, .numbered = NO_COLUMN};
    if (choose_path(folder, options, header, first_row, layout, error) < 0)
        return error->code;
    size_t other = NO_COLUMN;
    size_t others = count_others(header->count ? header : first_row, layout->path, &other);
    layout->numbered = others == 1 ? other : NO_COLUMN;
    if (header->count || options->label_column)
        return choose_named_label(folder, options, header, first_row, layout, error);
    layout->label = layout->numbered;
    if (others > 1)
        layout->label_doubt = "several columns could be the label: name them in a header, or as in "
                              "feedd.Manifest(path, columns=[\"id\", \"label\", \"path\"])";
    return 0;
}
