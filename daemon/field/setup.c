#include "field/setup.h"

#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "source/parts.h"

/* The first type of each kind is the default for columns of that kind. */
static const struct field_type *const types[] = {
    &image_field, &mask_field,  &int_field,     &float_field,     &array_field, &str_field,
    &bytes_field, &audio_field, &offsets_field, &multi_hot_field, &matrix_field};

const struct field_type *field_type_for(const struct column *column)
{
    size_t i = 0;
    while (i + 1 < ARRAY_SIZE(types) && types[i]->kind != column->kind)
        i++;
    return types[i];
}

const char *field_list_columns(const struct source *source, char *list, size_t size)
{
    *list = '\0';
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        text_add_to_list(list, size, "%s (%s)", column->name,
                         column->refusal ? "unsupported" : field_type_for(column)->name);
    }
    return list;
}

/* A manifest's columns, which are those with several forms, also match in another letter case. */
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

/* Prefers the form of the type's own kind, then the first form that the type accepts. */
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

static int add_alternative(struct field *field, const char *name, struct error *error)
{
    const struct source *source = field->source;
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

/* Sets the `key`, `columns` and `column` of a field whose type and source are set. */
static int field_find_columns(struct field *field, const char *key, struct error *error)
{
    const struct source *source = field->source;
    AUTO_FREE char *names = strdup(key);
    if (!names || !(field->key = strdup(key)))
        return fail_no_memory(error);
    const char *separators = find_column(source, key) ? "" : ";";
    for (char *rest = names; rest;) {
        if (add_alternative(field, strsep(&rest, separators), error) < 0)
            return error->code;
    }
    char list[700];
    if (field->columns.count == 0)
        return fail(error, EINVAL, "the dataset has no %s called '%s': set key= to one of %s",
                    field->type->name, key, field_list_columns(source, list, sizeof(list)));
    return 0;
}

/* For a type that reads all its columns. */
static int add_required(struct field *field, const char *name, struct error *error)
{
    size_t before = field->columns.count;
    if (add_alternative(field, name, error) < 0)
        return error->code;
    char list[700];
    if (field->columns.count == before)
        return fail(error, EINVAL, "the dataset has no column of numbers called '%s', only %s",
                    name, field_list_columns(field->source, list, sizeof(list)));
    return 0;
}

static int find_listed_columns(struct field *field, json_t *spec, struct error *error)
{
    const json_t *names = json_object_get(spec, "columns");
    if (json_array_size(names) == 0)
        return fail(error, EINVAL, "%s needs a list of columns", field->type->name);
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (add_required(field, json_string_value(json_array_get(names, i)) ?: "", error) < 0)
            return error->code;
    }
    json_object_del(spec, "columns");
    return (field->key = strdup(field->name)) ? 0 : fail_no_memory(error);
}

static int check_part(const struct field *field, const struct source *part, struct error *error)
{
    AUTO(field) struct field trial = {.type = field->type, .source = part};
    if (!field->type->gather)
        return field_find_columns(&trial, field->key, error);
    for (size_t i = 0; i < field->columns.count; i++) {
        if (add_required(&trial, field->columns.items[i], error) < 0)
            return error->code;
    }
    return 0;
}

int field_check_parts(const struct field *field, struct error *error)
{
    struct source_parts parts = source_list_parts(field->source);
    for (size_t i = 0; i < parts.count; i++) {
        if (check_part(field, parts.sources[i], error) < 0)
            return error_prefix(error, "source %zu of the mix: field '%s'", i, field->name);
    }
    return 0;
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
                "there is no field type %s: use Image, Mask, Int, Float, MultiHot, Array, Matrix, "
                "Str, Bytes, Audio or Offsets",
                name);
}

int field_init(struct field *field, json_t *spec, const struct field_context *context,
               struct error *error)
{
    const char *name, *type, *key = NULL;
    json_error_t problem;
    if (json_unpack_ex(spec, &problem, 0, "{s:s, s:s, s?s}", "name", &name, "type", &type, "key",
                       &key) < 0)
        return fail(error, EINVAL, "each field needs a name and a type: %s", problem.text);
    if (!(field->name = text_escaped_name(name)))
        return fail_no_memory(error);

    field->source = context->source;
    int result = find_type(field, type, error);
    if (result == 0)
        result = field->type->gather ? find_listed_columns(field, spec, error)
                                     : field_find_columns(field, key ?: name, error);
    if (result < 0)
        return error_prefix(error, "field '%s'", field->name);
    if (field->type->state_size && !(field->state = calloc(1, field->type->state_size)))
        return fail_no_memory(error);
    json_object_del(spec, "name");
    json_object_del(spec, "type");
    json_object_del(spec, "key");
    return field->type->configure(field, spec, context, error);
}
