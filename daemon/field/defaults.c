/* Chooses the fields of a loader that names none. */
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "field/setup.h"
#include "source/manifest/header.h"
#include "source/parts.h"

static int specs_of_all(const struct source *source, json_t **specs, struct error *error)
{
    *specs = json_array();
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        if (column->hidden && !column->length)
            continue;
        size_t size = strlen(column->name);
        if (text_utf8_prefix((const unsigned char *)column->name, size) < size)
            return fail(error, EINVAL, "a column's name is not UTF-8: rename it");
        json_t *spec =
            json_pack("{s:s, s:s}", "name", column->name, "type", field_type_for(column)->name);
        if (json_array_append_new(*specs, spec) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

/* Whether the column needs no option of its field, and is not a file to be decoded. */
static bool is_plain(const struct column *column)
{
    enum column_kind kind = column->kind;
    return !column->refusal && !column->untyped && !column->next_form && kind != COLUMN_IMAGE &&
           kind != COLUMN_MASK && kind != COLUMN_AUDIO;
}

static bool is_plain_table(const struct source *source)
{
    size_t shown = 0;
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        if (!column->hidden && !is_plain(column))
            return false;
        shown += !column->hidden;
    }
    return shown > 0 && !source->has_unlisted_columns;
}

/* An id or a width is an integer too, so only its name or its classes make a column the label. */
static bool is_label(const struct column *column)
{
    if (column->is_label_list)
        return true;
    return column->kind == COLUMN_INT && (column->has_classes || is_label_name(column->name) ||
                                          strcasestr(column->name, "label"));
}

static int specs_of_dataset(const struct source *source, json_t **specs, struct error *error)
{
    if ((source->column_count > 0 && source->columns[0].length) || is_plain_table(source))
        return specs_of_all(source, specs, error);
    const struct column *only = source->columns;
    if (source->column_count == 1 && only->kind != COLUMN_IMAGE && !only->untyped &&
        !only->hidden) {
        *specs = json_pack("[{s:s, s:s}]", "name", only->name, "type", field_type_for(only)->name);
        return *specs ? 0 : fail(error, EINVAL, "the column's name is not UTF-8: rename it");
    }
    char images[700] = "";
    const char *mask = NULL;
    const struct column *label = NULL;
    bool simple = !source->has_unlisted_columns;
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        size_t used = strlen(images);
        /* Of the members of a tar file, "png" stands in for "jpg", but "mask.png" does not. */
        bool alternative = column->untyped && !strchr(column->name, '.') && !strchr(images, '.');
        if (column->hidden)
            continue;
        if (column->kind == COLUMN_IMAGE && !column->refusal && (!used || alternative))
            snprintf(images + used, sizeof(images) - used, "%s%s", used ? ";" : "", column->name);
        else if (is_label(column) && !label)
            label = column;
        else if (column->kind == COLUMN_MASK && !mask)
            mask = column->name;
        else
            simple = false;
    }
    if (!simple || !*images)
        return fail(error, EINVAL,
                    "the dataset is neither an image and a label nor a table of plain columns, so "
                    "choose fields= from %s",
                    field_list_columns(source, images, sizeof(images)));
    *specs = json_pack("[{s:s, s:s, s:s}]", "name", "image", "type", "Image", "key", images);
    if (!*specs ||
        (mask && json_array_append_new(
                     *specs, json_pack("{s:s, s:s}", "name", mask, "type", "Mask")) < 0) ||
        (label &&
         json_array_append_new(*specs, json_pack("{s:s, s:s, s:s}", "name", "label", "type",
                                                 label->is_label_list ? "MultiHot" : "Int", "key",
                                                 label->name)) < 0))
        return fail_no_memory(error);
    return 0;
}

static const char *member(const json_t *spec, const char *name)
{
    return json_string_value(json_object_get(spec, name));
}

static bool lists(const char *alternatives, const char *key)
{
    for (const char *at = alternatives; (at = strstr(at, key)); at++) {
        if ((at == alternatives || at[-1] == ';') && strchr(";", at[strlen(key)]))
            return true;
    }
    return false;
}

static int add_key(json_t *spec, const json_t *other, struct error *error)
{
    const char *known = member(spec, "key") ?: member(spec, "name");
    const char *key = member(other, "key") ?: member(other, "name");
    if (lists(known, key))
        return 0;
    AUTO_FREE char *both = text_format("%s;%s", known, key);
    if (!both || json_object_set_new(spec, "key", json_string(both)) < 0)
        return fail_no_memory(error);
    return 0;
}

static const char *list_names(const json_t *specs, char *list, size_t size)
{
    *list = '\0';
    for (size_t i = 0, used = 0; i < json_array_size(specs); i++, used = strlen(list))
        snprintf(list + used, size - used, "%s%s", i ? ", " : "",
                 member(json_array_get(specs, i), "name"));
    return list;
}

static int merge_specs(json_t *specs, const json_t *others, struct error *error)
{
    bool alike = json_array_size(specs) == json_array_size(others);
    for (size_t i = 0; alike && i < json_array_size(specs); i++) {
        json_t *spec = json_array_get(specs, i), *other = json_array_get(others, i);
        alike = strcmp(member(spec, "name"), member(other, "name")) == 0 &&
                strcmp(member(spec, "type"), member(other, "type")) == 0;
        if (alike && add_key(spec, other, error) < 0)
            return error->code;
    }
    char ours[300], theirs[300];
    return alike ? 0
                 : fail(error, EINVAL,
                        "it gives %s, and the first gives %s: make them alike, or choose fields=",
                        list_names(others, theirs, sizeof(theirs)),
                        list_names(specs, ours, sizeof(ours)));
}

/* The keys of a mix's fields list the columns of all its parts as alternatives. */
int field_default_specs(const struct source *source, json_t **specs, struct error *error)
{
    struct source_parts parts = source_list_parts(source);
    if (parts.count == 0)
        return specs_of_dataset(source, specs, error);
    for (size_t i = 0; i < parts.count; i++) {
        json_auto_t *own = NULL;
        if (specs_of_dataset(parts.sources[i], i ? &own : specs, error) < 0 ||
            (own && merge_specs(*specs, own, error) < 0))
            return error_prefix(error, "source %zu of the mix", i);
    }
    return 0;
}
