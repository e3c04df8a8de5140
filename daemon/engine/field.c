#include "engine/field.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "source/manifest/header.h"
#include "source/seek_store.h"

/* The first of each kind is the default for its columns. */
static const struct field_type *const types[] = {
    &image_field, &mask_field,  &int_field,   &float_field,   &array_field,
    &str_field,   &bytes_field, &audio_field, &offsets_field, &multi_hot_field};

int tools_init(struct tools *tools, struct budget *large_images)
{
    *tools = (struct tools){decoder_new(), transformer_new(), .large_images = large_images};
    return tools->decoder && tools->transformer ? 0 : -ENOMEM;
}

void tools_cleanup(struct tools *tools)
{
    decoder_free(TAKE(tools->decoder));
    transformer_free(TAKE(tools->transformer));
    free(TAKE(tools->held));
    kept_file_close(&tools->kept_file);
}

static const struct field_type *type_for(const struct column *column)
{
    size_t i = 0;
    while (i + 1 < ARRAY_SIZE(types) && types[i]->kind != column->kind)
        i++;
    return types[i];
}

static int find_type(struct field *field, const char *name, struct error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        if (strcmp(types[i]->name, name) == 0) {
            field->type = types[i];
            return 0;
        }
    }
    return fail(error, EINVAL,
                "there is no field type %s: use Image, Mask, Int, Float, MultiHot, Array, Str, "
                "Bytes, Audio or Offsets",
                name);
}

static const char *list_columns(const struct source *source, char *list, size_t size)
{
    *list = '\0';
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        size_t used = strlen(list);
        snprintf(list + used, size - used, "%s%s (%s)", i ? ", " : "", column->name,
                 column->refusal ? "unsupported" : type_for(column)->name);
    }
    return list;
}

/* Columns with several forms are a manifest's, whose header people type in any case. */
static const struct column *find_column(const struct source *source, const char *name)
{
    for (size_t i = 0; i < source->column_count; i++) {
        if (column_is_called(&source->columns[i], name))
            return &source->columns[i];
    }
    for (size_t i = 0; i < source->column_count; i++) {
        if (source->columns[i].next_form && strcasecmp(source->columns[i].name, name) == 0)
            return &source->columns[i];
    }
    return NULL;
}

static bool takes(const struct field_type *type, const struct column *column)
{
    return column->untyped || column->kind == type->kind || type->other_kinds >> column->kind & 1;
}

/* The form of the type's own kind, or else the first that it takes, or else the column itself. */
static const struct column *choose_form(const struct field_type *type, const struct column *column)
{
    const struct column *taken = NULL;
    for (const struct column *form = column; form; form = form->next_form) {
        if (form->kind == type->kind)
            return form;
        if (!taken && takes(type, form))
            taken = form;
    }
    return taken ?: column;
}

static int add_alternative(struct field *field, const struct source *source, const char *name,
                           struct error *error)
{
    const struct column *column = choose_form(field->type, find_column(source, name));
    /* A manifest's label has a second name, but a mix and classes= amend only the listed one. */
    if (column && (column->kind == COLUMN_INT || column->is_label_list))
        column = find_column(source, column->name) ?: column;
    if (column && column->refusal)
        return fail(error, EINVAL, "'%s' cannot be delivered: %s", name, column->refusal);
    if (column ? !takes(field->type, column) : !source->has_unlisted_columns)
        return 0;
    field->column = field->column ?: column;
    const char *own_name = column && !column->untyped ? column->name : name;
    return strings_add(&field->columns, strdup(own_name)) < 0 ? fail_no_memory(error) : 0;
}

int field_find_columns(struct field *field, const struct source *source, const char *key,
                       struct error *error)
{
    AUTO_FREE char *names = strdup(key);
    if (!names || !(field->key = strdup(key)))
        return fail_no_memory(error);
    const char *separators = find_column(source, key) ? "" : ";";
    for (char *rest = names; rest;) {
        if (add_alternative(field, source, strsep(&rest, separators), error) < 0)
            return error->code;
    }
    field->is_whole_file = source->format == &image_folder_format;
    char list[700];
    if (field->columns.count == 0)
        return fail(error, EINVAL, "the dataset has no %s called '%s': set key= to one of %s",
                    field->type->name, key, list_columns(source, list, sizeof(list)));
    return 0;
}

int field_init(struct field *field, json_t *spec, const struct source *source,
               const struct field_context *context, struct error *error)
{
    const char *name, *type, *key = NULL;
    json_error_t problem;
    if (json_unpack_ex(spec, &problem, 0, "{s:s, s:s, s?s}", "name", &name, "type", &type, "key",
                       &key) < 0)
        return fail(error, EINVAL, "each field needs a name and a type: %s", problem.text);
    if (!(field->name = text_escaped(name)))
        return fail_no_memory(error);

    int result = find_type(field, type, error);
    if (result == 0)
        result = field_find_columns(field, source, key ? key : name, error);
    if (result < 0)
        return error_prefix(error, "field '%s'", field->name);
    field->exif_was_given = json_object_get(spec, "exif_transpose") != NULL;
    json_object_del(spec, "name");
    json_object_del(spec, "type");
    json_object_del(spec, "key");
    return field->type->configure(field, spec, context, error);
}

void field_cleanup(struct field *field)
{
    free(field->name);
    free(field->key);
    strings_cleanup(&field->columns);
    free(field->measured_on);
    free(field->length_name);
    transform_free(field->halves.early);
    transform_free(field->halves.late);
    transform_free(field->transform);
    seek_store_free(field->seek_store);
}

int field_blame(const struct field *field, struct error *error)
{
    return field->is_whole_file ? error->code : error_prefix(error, "field '%s'", field->name);
}

static int specs_of_all(const struct source *source, json_t **specs, struct error *error)
{
    *specs = json_array();
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        json_t *spec =
            json_pack("{s:s, s:s}", "name", column->name, "type", type_for(column)->name);
        if (json_array_append_new(*specs, spec) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

/* An id or a width is an integer too, so only its name or its classes make a column the label. */
static bool is_label(const struct column *column)
{
    if (column->is_label_list)
        return true;
    return column->kind == COLUMN_INT && (column->has_classes || is_label_name(column->name) ||
                                          strcasestr(column->name, "label"));
}

int field_default_specs(const struct source *source, json_t **specs, struct error *error)
{
    if (source->column_count > 0 && source->columns[0].length)
        return specs_of_all(source, specs, error);
    const struct column *only = source->columns;
    if (source->column_count == 1 && only->kind != COLUMN_IMAGE && !only->untyped &&
        !only->hidden) {
        *specs = json_pack("[{s:s, s:s}]", "name", only->name, "type", type_for(only)->name);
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
                    "the dataset is not just an image and a label, so choose fields= from %s",
                    list_columns(source, images, sizeof(images)));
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
