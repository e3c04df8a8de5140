/* The Str and Bytes fields, whose rows are the values as they are stored. */
#include "common/text.h"
#include "field/value.h"

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    field->dtype = DTYPE_UINT8;
    field->ragged = true;
    field->ndim = 1;
    field->strides[0] = 1;
    /* For feedd.Text, whose documents can be neither null nor nested. */
    bool is_plain = json_is_true(json_object_get(options, "plain"));
    json_object_del(options, "plain");
    if (is_plain && field->column && field->column->is_json)
        return fail(error, EINVAL, "'%s' holds lists or structs, and not text", field->key);
    field->takes_null = !is_plain;
    return field_refuse_options(field, options, error);
}

/* A cached null must not reach a field that cannot deliver one. */
static uint64_t hash_options(const struct field *field, uint64_t seed)
{
    return hash_number(field->takes_null, seed);
}

static int fill_bytes(const struct field *field, struct field_worker *worker,
                      const struct field_input *input, struct field_output output,
                      struct error *error)
{
    const struct value *value = input->value;
    if (value->dtype)
        return field_refuse_value(field, value, "text or the bytes of a file", error);
    struct ring_extent extent = {.shape = {(int64_t)value->size}};
    if (value->is_null)
        extent.offset = RING_NULL;
    else if (ragged_pool_add(output.pool, value->bytes, value->size, &extent.offset, error) < 0)
        return error->code;
    field_set_extent(field, output, &extent);
    return 0;
}

static int fill_str(const struct field *field, struct field_worker *worker,
                    const struct field_input *input, struct field_output output,
                    struct error *error)
{
    const struct value *value = input->value;
    if (value->dtype)
        return field_refuse_value(field, value, "text", error);
    /* Hidden columns are paths and keys, which may be any bytes. */
    bool is_name = field->column && field->column->hidden;
    size_t sound = is_name ? value->size : text_utf8_prefix(value->bytes, value->size);
    if (sound < value->size)
        return fail(error, EBADMSG, "it is not UTF-8 at byte %zu", sound);
    return fill_bytes(field, worker, input, output, error);
}

const struct field_type str_field = {"Str",
                                     COLUMN_TEXT,
                                     1 << COLUMN_BYTES,
                                     .configure = configure,
                                     .fill = fill_str,
                                     .hash_options = hash_options};
const struct field_type bytes_field = {"Bytes",
                                       COLUMN_BYTES,
                                       1 << COLUMN_TEXT | 1 << COLUMN_IMAGE | 1 << COLUMN_MASK |
                                           1 << COLUMN_AUDIO,
                                       .configure = configure,
                                       .fill = fill_bytes,
                                       .hash_options = hash_options};
