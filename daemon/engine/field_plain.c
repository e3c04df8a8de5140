/* Fields whose values need no decoding. */
#include <string.h>

#include "engine/field.h"

#define MAX_STRING_SIZE PATH_MAX

static int refuse_options(const struct field *field, json_t *options, struct error *error)
{
    const char *option = json_object_iter_key(json_object_iter(options));
    if (option)
        return fail(error, EINVAL, "field '%s': %s has no option '%s'", field->name,
                    field->type->name, option);
    return 0;
}

static int configure_int(struct field *field, json_t *options, const struct field_context *context,
                         struct error *error)
{
    field->dtype = DTYPE_INT64;
    return refuse_options(field, options, error);
}

static int fill_int(const struct field *field, struct tools *tools, const struct field_input *input,
                    struct field_output output, struct error *error)
{
    const struct value *value = input->value;
    if (value->dtype == DTYPE_INT64 && value->ndim == 0) {
        memcpy(output.data, value->bytes, sizeof(int64_t));
        return 0;
    }
    char text[32] = "", *end;
    if (!value->dtype && value->size < sizeof(text))
        memcpy(text, value->bytes, value->size);
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || end == text || (size_t)(end - text) + strspn(end, " \t\r\n") != value->size)
        return fail(error, EBADMSG, "it is not an integer");
    memcpy(output.data, &number, sizeof(number));
    return 0;
}

static int configure_str(struct field *field, json_t *options, const struct field_context *context,
                         struct error *error)
{
    field->dtype = DTYPE_UINT8;
    field->ragged = true;
    field->ndim = 1;
    field->shape[0] = MAX_STRING_SIZE;
    field->strides[0] = 1;
    return refuse_options(field, options, error);
}

static int fill_str(const struct field *field, struct tools *tools, const struct field_input *input,
                    struct field_output output, struct error *error)
{
    if (input->value->size > MAX_STRING_SIZE)
        return fail(error, EINVAL, "field '%s' is longer than %d bytes", field->name,
                    MAX_STRING_SIZE);
    memcpy(output.data, input->value->bytes, input->value->size);
    output.shape[0] = (int64_t)input->value->size;
    return 0;
}

const struct field_type int_field = {"Int", COLUMN_INT, 1 << COLUMN_BYTES, configure_int,
                                     .fill = fill_int};
const struct field_type str_field = {"Str", COLUMN_TEXT, 1 << COLUMN_BYTES, configure_str,
                                     .fill = fill_str};
