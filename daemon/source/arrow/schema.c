#include "source/arrow/schema.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/list.h"
#include "common/text.h"
#include "common/util.h"

/* FlatBuffers tables can be shared, so a small file can describe an enormous schema. */
#define MAX_DEPTH 64
#define MAX_FIELDS 65536
#define MAX_NAME 1024

/* Slots and numbers from Schema.fbs. */
enum {
    SCHEMA_ENDIANNESS,
    SCHEMA_FIELDS,
    SCHEMA_METADATA
};
enum {
    FIELD_NAME,
    FIELD_NULLABLE,
    FIELD_TYPE_ID,
    FIELD_TYPE,
    FIELD_DICTIONARY,
    FIELD_CHILDREN,
    FIELD_METADATA
};
enum {
    ENCODING_ID,
    ENCODING_KEY_TYPE
};
enum {
    INT_BITS,
    INT_IS_SIGNED
};
enum {
    TYPE_PARAMETER
}; /* a precision, a width or a mode */
enum {
    TYPE_INT = 2,
    TYPE_FLOAT = 3,
    TYPE_UNION = 14
};

static const struct arrow_field types[] = {
    [1] = {.type_name = "null", .layout = LAYOUT_NULL},
    [TYPE_INT] = {.type_name = "int", .layout = LAYOUT_NUMBER, .buffers = 2},
    [TYPE_FLOAT] = {.type_name = "float", .layout = LAYOUT_NUMBER, .buffers = 2},
    [4] = {.type_name = "binary", .layout = LAYOUT_BYTES, .offset_size = 4, .buffers = 3},
    [5] = {.type_name = "string",
           .layout = LAYOUT_BYTES,
           .offset_size = 4,
           .buffers = 3,
           .is_text = true},
    [6] = {.type_name = "bool", .layout = LAYOUT_NUMBER, .dtype = DTYPE_BOOL, .buffers = 2},
    [7] = {.type_name = "decimal", .buffers = 2},
    [8] = {.type_name = "date", .buffers = 2},
    [9] = {.type_name = "time", .buffers = 2},
    [10] = {.type_name = "timestamp", .buffers = 2},
    [11] = {.type_name = "interval", .buffers = 2},
    [12] = {.type_name = "list", .layout = LAYOUT_LIST, .offset_size = 4, .buffers = 2},
    [13] = {.type_name = "struct", .layout = LAYOUT_STRUCT, .buffers = 1},
    [TYPE_UNION] = {.type_name = "union", .buffers = 1, .had_validity = true},
    [15] = {.type_name = "fixed_size_binary", .layout = LAYOUT_FIXED_BYTES, .buffers = 2},
    [16] = {.type_name = "fixed_size_list", .layout = LAYOUT_FIXED_LIST, .buffers = 1},
    [17] = {.type_name = "map", .buffers = 2},
    [18] = {.type_name = "duration", .buffers = 2},
    [19] = {.type_name = "large_binary", .layout = LAYOUT_BYTES, .offset_size = 8, .buffers = 3},
    [20] = {.type_name = "large_string",
            .layout = LAYOUT_BYTES,
            .offset_size = 8,
            .buffers = 3,
            .is_text = true},
    [21] = {.type_name = "large_list", .layout = LAYOUT_LIST, .offset_size = 8, .buffers = 2},
    [22] = {.type_name = "run_end_encoded", .had_validity = true},
    [23] = {.type_name = "binary_view", .layout = LAYOUT_BYTES, .buffers = 2, .is_view = true},
    [24] = {.type_name = "string_view",
            .layout = LAYOUT_BYTES,
            .buffers = 2,
            .is_text = true,
            .is_view = true},
    [25] = {.type_name = "list_view", .buffers = 3},
    [26] = {.type_name = "large_list_view", .buffers = 3},
};

static enum dtype int_dtype(struct flat_table type)
{
    static const enum dtype dtypes[][2] = {{DTYPE_UINT8, DTYPE_INT8},
                                           {DTYPE_UINT16, DTYPE_INT16},
                                           {DTYPE_UINT32, DTYPE_INT32},
                                           {DTYPE_UINT64, DTYPE_INT64}};
    for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++) {
        if (flat_number(type, INT_BITS, 4) == 8U << i)
            return dtypes[i][flat_number(type, INT_IS_SIGNED, 1) != 0];
    }
    type.buffer->damaged = true;
    return DTYPE_UINT8;
}

static enum dtype float_dtype(struct flat_table type)
{
    static const enum dtype dtypes[] = {DTYPE_FLOAT16, DTYPE_FLOAT32, DTYPE_FLOAT64};
    uint64_t precision = flat_number(type, TYPE_PARAMETER, 2);
    type.buffer->damaged |= precision >= ARRAY_SIZE(dtypes);
    return dtypes[precision % ARRAY_SIZE(dtypes)];
}

static struct arrow_field parse_type(struct flat_table table, uint64_t id)
{
    struct arrow_field field = types[id];
    struct flat_table type = flat_table(table, FIELD_TYPE);
    if (id == TYPE_INT)
        field.dtype = int_dtype(type);
    else if (id == TYPE_FLOAT)
        field.dtype = float_dtype(type);
    else if (field.layout == LAYOUT_FIXED_BYTES || field.layout == LAYOUT_FIXED_LIST)
        field.width = (uint32_t)flat_number(type, TYPE_PARAMETER, 4);
    else if (id == TYPE_UNION) /* a dense one has offsets too */
        field.buffers += flat_number(type, TYPE_PARAMETER, 2) != 0;

    struct flat_table encoding = flat_table(table, FIELD_DICTIONARY),
                      key_type = flat_table(encoding, ENCODING_KEY_TYPE);
    if (encoding.at) {
        field.key_dtype = key_type.at ? int_dtype(key_type) : DTYPE_INT32;
        field.dictionary_id = flat_number(encoding, ENCODING_ID, 8);
    }
    return field;
}

static int fail_damaged(struct error *error)
{
    return fail(error, EBADMSG, "its schema is damaged");
}

/* Any other extension type counts as its storage type. */
static int parse_extension(struct flat_table table, struct arrow_field *field, struct error *error)
{
    const char *name = flat_look_up(table, FIELD_METADATA, "ARROW:extension:name") ?: "";
    field->is_json = strcmp(name, "arrow.json") == 0;
    if (field->layout != LAYOUT_FIXED_LIST || strcmp(name, TENSOR_EXTENSION) != 0)
        return 0;
    return tensor_type_parse(flat_look_up(table, FIELD_METADATA, "ARROW:extension:metadata") ?: "",
                             field->width, &field->tensor, error);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int add_field(struct arrow_schema *schema, struct flat_table table, unsigned depth,
                     struct error *error)
{
    const char *name = flat_string(table, FIELD_NAME);
    uint64_t id = flat_number(table, FIELD_TYPE_ID, 1);
    if (table.buffer->damaged || id == 0)
        return fail_damaged(error);
    if (depth > MAX_DEPTH || schema->count >= MAX_FIELDS || strnlen(name, MAX_NAME) == MAX_NAME)
        return fail(error, EINVAL, "its schema has over %d fields, %d levels or %d bytes in a name",
                    MAX_FIELDS, MAX_DEPTH, MAX_NAME - 1);
    if (id >= ARRAY_SIZE(types))
        return fail(error, EINVAL, "'%s' has the unknown Arrow type %d", name, (int)id);

    size_t self = schema->count;
    struct arrow_field field = parse_type(table, id);
    if (parse_extension(table, &field, error) < 0)
        return error->code;
    if (array_reserve(&schema->fields, &schema->capacity, self + 1, sizeof(field)) < 0 ||
        !(field.name = text_escaped_name(name)))
        return fail_no_memory(error);
    schema->fields[schema->count++] = field;

    struct flat_vector children = flat_vector(table, FIELD_CHILDREN, FLAT_TABLE_ITEM);
    if ((field.layout == LAYOUT_LIST || field.layout == LAYOUT_FIXED_LIST) && children.count != 1)
        return fail_damaged(error);
    for (uint64_t i = 0; i < children.count && !field.key_dtype; i++) {
        if (add_field(schema, flat_item_table(children, i), depth + 1, error) < 0)
            return error->code;
    }
    schema->fields[self].end = schema->count;
    return 0;
}

static int parse_features(const char *text, struct arrow_schema *schema, struct error *error)
{
    json_error_t problem;
    json_t *root = json_loads(text, JSON_ALLOW_NUL, &problem);
    if (!root)
        return fail(error, EBADMSG, "its Hugging Face features are damaged: %s", problem.text);
    schema->features = json_incref(json_object_get(json_object_get(root, "info"), "features"));
    json_decref(root);
    return 0;
}

int arrow_schema_parse(struct flat_table table, struct arrow_schema *schema, struct error *error)
{
    if (flat_number(table, SCHEMA_ENDIANNESS, 2) != 0)
        return fail(error, EINVAL, "it is big-endian: read it and write it again with pyarrow");
    struct flat_vector fields = flat_vector(table, SCHEMA_FIELDS, FLAT_TABLE_ITEM);
    for (uint64_t i = 0; i < fields.count; i++) {
        if (add_field(schema, flat_item_table(fields, i), 1, error) < 0)
            return error->code;
    }
    const char *features = flat_look_up(table, SCHEMA_METADATA, "huggingface");
    if (!table.at || table.buffer->damaged)
        return fail_damaged(error);
    if (schema->count == 0)
        return fail(error, EINVAL, "it has no columns");
    return features ? parse_features(features, schema, error) : 0;
}

void arrow_schema_cleanup(struct arrow_schema *schema)
{
    for (size_t i = 0; i < schema->count; i++)
        free(schema->fields[i].name);
    free(schema->fields);
    json_decref(schema->features);
    *schema = (struct arrow_schema){0};
}

static bool same_column(const struct arrow_field *ours, const struct arrow_field *theirs,
                        size_t start)
{
    for (size_t i = start; i < ours[start].end; i++) {
        const struct arrow_field *a = &ours[i], *b = &theirs[i];
        /* Writers differ in what they call a list's items. */
        bool named =
            i == start || (a[-1].layout != LAYOUT_LIST && a[-1].layout != LAYOUT_FIXED_LIST);
        if (a->end != b->end || a->type_name != b->type_name || a->dtype != b->dtype ||
            a->width != b->width || a->key_dtype != b->key_dtype || a->is_json != b->is_json ||
            !tensor_types_equal(&a->tensor, &b->tensor) || (named && strcmp(a->name, b->name) != 0))
            return false;
    }
    return true;
}

int arrow_schema_compare(const struct arrow_schema *schema, const struct arrow_schema *first,
                         struct error *error)
{
    for (size_t i = 0; i < first->count; i = first->fields[i].end) {
        const char *name = first->fields[i].name;
        if (i >= schema->count || !same_column(first->fields, schema->fields, i))
            return fail(error, EINVAL, "its columns differ from the first file's, at '%s'", name);
    }
    if (schema->count > first->count)
        return fail(error, EINVAL, "its columns differ from the first file's, at '%s'",
                    schema->fields[first->count].name);
    return 0;
}

size_t arrow_schema_child(const struct arrow_schema *schema, size_t parent, const char *name)
{
    for (size_t i = parent + 1; i < schema->fields[parent].end; i = schema->fields[i].end) {
        if (strcmp(schema->fields[i].name, name) == 0)
            return i;
    }
    return 0;
}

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

/*
 * Fails if `features` and `first` would turn the column's values into different labels or pixels.
 */
static int feature_compare(const json_t *features, const json_t *first, const char *column,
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

int arrow_schema_compare_features(const struct arrow_schema *schema, const json_t *features,
                                  const json_t *first, struct error *error)
{
    for (size_t i = 0; i < schema->count; i = schema->fields[i].end) {
        if (feature_compare(features, first, schema->fields[i].name, error) < 0)
            return error->code;
    }
    return 0;
}
