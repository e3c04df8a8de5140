#include "source/arrow/columns.h"

#include "common/text.h"
#include "source/arrow/schema.h"

static bool is_list(const struct arrow_field *field)
{
    return !field->key_dtype &&
           (field->layout == LAYOUT_LIST || field->layout == LAYOUT_FIXED_LIST);
}

bool arrow_is_embedded_file(const struct arrow_schema *schema, size_t field)
{
    size_t bytes = arrow_schema_child(schema, field, "bytes");
    return schema->fields[field].layout == LAYOUT_STRUCT && bytes &&
           schema->fields[bytes].layout == LAYOUT_BYTES && !schema->fields[bytes].key_dtype &&
           arrow_schema_child(schema, field, "path");
}

static enum column_kind embedded_kind(const struct arrow_schema *schema, const char *name)
{
    if (feature_is(schema->features, name, "Image"))
        return COLUMN_IMAGE;
    return feature_is(schema->features, name, "Audio") ? COLUMN_AUDIO : COLUMN_BYTES;
}

static const struct arrow_field *innermost(const struct arrow_field *field)
{
    while (is_list(field))
        field++;
    return field;
}

static size_t count_dimensions(const struct arrow_field *field)
{
    size_t count = 0;
    for (; is_list(field); field++)
        count += field->tensor.ndim ?: 1;
    return count;
}

bool arrow_is_numeric(const struct arrow_field *field)
{
    const struct arrow_field *item = innermost(field);
    for (const struct arrow_field *list = field; list + 1 < item; list++) {
        if (list->tensor.ndim)
            return false;
    }
    return item->layout == LAYOUT_NUMBER && !item->key_dtype &&
           count_dimensions(field) <= VALUE_MAX_DIMS;
}

bool arrow_audio_struct(const struct arrow_schema *schema, size_t field, struct audio_struct *audio)
{
    audio->array = arrow_schema_child(schema, field, "array");
    if (schema->fields[field].layout != LAYOUT_STRUCT || !audio->array ||
        arrow_is_embedded_file(schema, field))
        return false;
    audio->rate = arrow_schema_child(schema, field, "sampling_rate")
                      ?: arrow_schema_child(schema, field, "sample_rate");
    const struct arrow_field *array = &schema->fields[audio->array],
                             *rate = &schema->fields[audio->rate];
    return is_list(array) && arrow_is_numeric(array) && audio->rate && !is_list(rate) &&
           arrow_is_numeric(rate) && !dtype_is_float(rate->dtype);
}

static bool suits_json(const struct arrow_field *field)
{
    if (field->layout == LAYOUT_BYTES)
        return field->is_text;
    return !field->key_dtype && field->layout != LAYOUT_OTHER &&
           field->layout != LAYOUT_FIXED_BYTES;
}

/* The first of the column's fields that JSON cannot hold, or NULL. */
static const struct arrow_field *find_unsuited(const struct arrow_schema *schema, size_t number)
{
    for (size_t i = number; i < schema->fields[number].end; i++) {
        if (!suits_json(&schema->fields[i]))
            return &schema->fields[i];
    }
    return NULL;
}

/* A struct, or lists of anything but numbers. */
static bool is_nested(const struct arrow_field *field)
{
    return field->layout == LAYOUT_STRUCT ||
           (is_list(field) && innermost(field)->layout != LAYOUT_NUMBER);
}

/* False if it cannot be delivered. */
static bool find_kind(const struct arrow_schema *schema, size_t number, struct column *column)
{
    const struct arrow_field *field = &schema->fields[number];
    enum column_kind *kind = &column->kind;
    struct audio_struct audio;
    if (field->layout == LAYOUT_BYTES || (field->layout == LAYOUT_FIXED_BYTES && !field->key_dtype))
        *kind = field->is_text ? COLUMN_TEXT : COLUMN_BYTES;
    else if (arrow_is_embedded_file(schema, number))
        *kind = embedded_kind(schema, field->name);
    else if (arrow_audio_struct(schema, number, &audio))
        *kind = COLUMN_AUDIO;
    else if ((column->is_json = is_nested(field) && !find_unsuited(schema, number)))
        *kind = COLUMN_TEXT;
    else if (!arrow_is_numeric(field))
        return false;
    else if (is_list(field))
        *kind = COLUMN_ARRAY;
    else
        *kind = dtype_is_float(field->dtype) ? COLUMN_FLOAT : COLUMN_INT;
    return true;
}

static char *explain_refusal(const struct arrow_schema *schema, size_t number)
{
    const struct arrow_field *field = &schema->fields[number], *item = innermost(field);
    const struct arrow_field *unsuited = find_unsuited(schema, number);
    if (item->layout == LAYOUT_STRUCT && unsuited && unsuited != item)
        return text_format("JSON cannot hold its '%s', whose Arrow type is %s%s", unsuited->name,
                           unsuited->key_dtype ? "dictionary of " : "", unsuited->type_name);
    if (count_dimensions(field) > VALUE_MAX_DIMS)
        return text_format("it has over %d dimensions", VALUE_MAX_DIMS);
    return text_format("its Arrow type is %s%s%s", item != field ? "list of " : "",
                       item->key_dtype ? "dictionary of " : "", item->type_name);
}

static bool is_shown(const json_t *shown, const char *name)
{
    for (size_t i = 0; i < json_array_size(shown); i++) {
        if (strcmp(json_string_value(json_array_get(shown, i)) ?: "", name) == 0)
            return true;
    }
    return !json_is_array(shown);
}

static int allocate(const struct arrow_schema *schema, struct arrow_columns *columns,
                    struct error *error)
{
    columns->items = calloc(schema->count, sizeof(*columns->items));
    columns->fields = calloc(schema->count, sizeof(*columns->fields));
    columns->count = 0;
    return columns->items && columns->fields ? 0 : fail_no_memory(error);
}

static int add_column(const struct arrow_schema *schema, size_t field, const json_t *shown,
                      struct arrow_columns *columns, struct error *error)
{
    struct column column = {.name = schema->fields[field].name, .kind = COLUMN_BYTES};
    columns->may_name_files |= arrow_is_embedded_file(schema, field);
    if (!find_kind(schema, field, &column)) {
        if (strings_add(&columns->refusals, explain_refusal(schema, field)) < 0)
            return fail_no_memory(error);
        column.refusal = columns->refusals.items[columns->refusals.count - 1];
    }
    column.exif_transpose = column.kind == COLUMN_IMAGE;
    column.image_mode = feature_image_mode(schema->features, column.name);
    column.hidden = !is_shown(shown, column.name);
    size_t twin = arrow_columns_find(columns, column.name);
    if (twin < columns->count)
        column.refusal = columns->items[twin].refusal = "several columns have that name";
    columns->fields[columns->count] = field;
    columns->items[columns->count++] = column;
    return 0;
}

int arrow_columns_list(const struct arrow_schema *schema, const json_t *shown,
                       struct arrow_columns *columns, struct error *error)
{
    int result = allocate(schema, columns, error);
    for (size_t i = 0; result == 0 && i < schema->count; i = schema->fields[i].end)
        result = add_column(schema, i, shown, columns, error);
    return result;
}

/* The schema's count if there is no column at that position, or it is listed already. */
static size_t find_unlisted(const struct arrow_schema *schema, const json_t *position,
                            const struct arrow_columns *columns)
{
    json_int_t left = json_is_integer(position) ? json_integer_value(position) : -1;
    size_t field = 0;
    for (; left != 0 && field < schema->count; left -= left > 0)
        field = schema->fields[field].end;
    for (size_t i = 0; i < columns->count; i++) {
        if (columns->fields[i] == field)
            return schema->count;
    }
    return field;
}

int arrow_columns_choose(struct arrow_schema *schema, json_t *chosen, const json_t *shown,
                         struct arrow_columns *columns, struct error *error)
{
    if (json_object_size(chosen) == 0)
        return fail(error, EINVAL, "columns must give the position of at least one column");
    if (allocate(schema, columns, error) < 0)
        return error->code;
    for (void *each = json_object_iter(chosen); each; each = json_object_iter_next(chosen, each)) {
        size_t field = find_unlisted(schema, json_object_iter_value(each), columns);
        if (field == schema->count)
            return fail(error, EINVAL, "the files have no column of their own for '%s'",
                        json_object_iter_key(each));
        char *name = text_escaped_name(json_object_iter_key(each));
        if (!name)
            return fail_no_memory(error);
        free(schema->fields[field].name);
        schema->fields[field].name = name;
        if (add_column(schema, field, shown, columns, error) < 0)
            return error->code;
    }
    return 0;
}

void arrow_columns_cleanup(struct arrow_columns *columns)
{
    free(columns->items);
    free(columns->fields);
    strings_cleanup(&columns->refusals);
}

size_t arrow_columns_find(const struct arrow_columns *columns, const char *name)
{
    size_t i = 0;
    while (i < columns->count && strcmp(columns->items[i].name, name) != 0)
        i++;
    return i;
}

static bool is_read_by(const json_t *fields, const char *column)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        const json_t *key = json_object_get(field, "key") ?: json_object_get(field, "name");
        if (strcmp(json_string_value(key) ?: "", column) == 0)
            return true;
    }
    return false;
}

static int label_rank(const struct column *column, const json_t *fields)
{
    return 4 * is_read_by(fields, column->name) + 2 * !column->hidden +
           (strcmp(column->name, "label") == 0);
}

int arrow_columns_classes(const struct arrow_schema *schema, struct arrow_columns *columns,
                          const json_t *fields, struct strings *classes, struct error *error)
{
    const json_t *names = NULL;
    struct column *labels = NULL;
    for (size_t i = 0; i < columns->count; i++) {
        struct column *column = &columns->items[i];
        const json_t *own = feature_classes(schema->features, column->name);
        if (own && (column->kind == COLUMN_INT || column->kind == COLUMN_ARRAY) &&
            (!labels || label_rank(column, fields) > label_rank(labels, fields))) {
            names = own;
            labels = column;
        }
    }
    if (labels)
        labels->has_classes = true;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        if (strings_add(classes, json_is_string(name) ? strdup(json_string_value(name))
                                                      : json_dumps(name, JSON_ENCODE_ANY)) < 0)
            return fail_no_memory(error);
    }
    return 0;
}
