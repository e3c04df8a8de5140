/* The Matrix field: a number from each of several columns, as one row. */
#include "field/value.h"

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    const char *dtype = "float32";
    json_error_t problem;
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s?s}", "dtype", &dtype) < 0)
        return fail(error, EINVAL, "field '%s': Matrix takes columns and dtype: %s", field->name,
                    problem.text);
    field->ndim = 1;
    field->shape[0] = (int64_t)field->columns.count;
    field->strides[0] = 1;
    return field_set_dtype(field, dtype, error);
}

static int get_number(const struct field *field, uint64_t id, const char *column,
                      struct fetch *fetch, uint8_t *out, struct error *error)
{
    const struct source *source = field->source;
    AUTO(value) struct value number = {0};
    int result = source->format->get(source, id, column, fetch, &number, error);
    if (result == -EAGAIN)
        return result;
    if (result == -ENOENT)
        return fail(error, EBADMSG, "it has no '%s'", column);
    number.bytes = number.bytes ?: number.inline_;
    if (result < 0 || field_convert_number(field, &number, field->dtype, out, error) < 0)
        return error_prefix(error, "column '%s'", column);
    return 0;
}

/* Between reads, `row` keeps the numbers so far, or each read would get them all again. */
static int gather(const struct field *field, uint64_t id, struct fetch *fetch, struct value *row,
                  struct error *error)
{
    size_t width = dtype_size(field->dtype), count = field->columns.count;
    if (!row->owned && !(row->owned = malloc(count * width)))
        return fail_no_memory(error);
    uint8_t *numbers = row->owned;
    for (size_t i = row->size / width; i < count; i++) {
        int result =
            get_number(field, id, field->columns.items[i], fetch, numbers + i * width, error);
        if (result < 0)
            return result;
        row->size += width;
        fetch->rounds = 0;
    }
    row->bytes = numbers;
    row->dtype = field->dtype;
    row->ndim = 1;
    row->shape[0] = (int64_t)count;
    return 0;
}

static int fill(const struct field *field, struct field_worker *worker,
                const struct field_input *input, struct field_output output, struct error *error)
{
    memcpy(output.data, input->value->bytes, field->row_size);
    return 0;
}

static bool describe_copy(const struct field *field, unsigned index, struct field_copy *copy)
{
    if (index >= field->columns.count)
        return false;
    *copy = field_copy_of_number(field, index);
    return true;
}

/* The sample cache keeps the converted row. */
static uint64_t hash_options(const struct field *field, uint64_t seed)
{
    return hash_text(field->type->name, hash_number(field->dtype, seed));
}

const struct field_type matrix_field = {
    .name = "Matrix",
    .kind = COLUMN_FLOAT,
    .other_kinds = 1 << COLUMN_INT,
    .configure = configure,
    .gather = gather,
    .fill = fill,
    .describe_copy = describe_copy,
    .hash_options = hash_options,
};
