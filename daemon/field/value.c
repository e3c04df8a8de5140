#include "field/value.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/npy.h"
#include "base/numbers.h"
#include "common/text.h"

int field_view_value(const struct value *value, struct value *view, struct error *error)
{
    if (!value->dtype && npy_has_magic(value->bytes, value->size))
        return npy_load(value->bytes, value->size, view, error);
    *view = *value;
    view->owned = NULL;
    return 0;
}

const char *shape_text(const int64_t *shape, unsigned ndim, char text[SHAPE_TEXT_SIZE])
{
    size_t used = (size_t)snprintf(text, SHAPE_TEXT_SIZE, "(");
    for (unsigned dim = 0; dim < ndim; dim++)
        used += (size_t)snprintf(text + used, SHAPE_TEXT_SIZE - used, "%s%" PRId64, dim ? ", " : "",
                                 shape[dim]);
    snprintf(text + used, SHAPE_TEXT_SIZE - used, "%s)", ndim == 1 ? "," : "");
    return text;
}

int field_refuse_value(const struct field *field, const struct value *value, const char *wanted,
                       struct error *error)
{
    char shape[SHAPE_TEXT_SIZE];
    const char *type = field->type->name;
    if (!value->dtype)
        return fail(error, EINVAL, "it is plain bytes, and %s takes %s", type, wanted);
    if (value->ndim == 0)
        return fail(error, EINVAL, "it is one %s, and %s takes %s", dtype_text(value->dtype), type,
                    wanted);
    return fail(error, EINVAL, "it is an array of %s with shape %s, and %s takes %s",
                dtype_text(value->dtype), shape_text(value->shape, value->ndim, shape), type,
                wanted);
}

int field_convert_number(const struct field *field, const struct value *value, enum dtype dtype,
                         uint8_t *out, struct error *error)
{
    bool is_float = dtype_is_float(dtype);
    AUTO(value) struct value number = {0};
    if (field_view_value(value, &number, error) < 0)
        return error->code;
    if (!number.dtype && !numbers_parse(&number, is_float))
        return fail(error, EBADMSG, "it is not %s", is_float ? "a number" : "an integer");
    if (number.size != dtype_size(number.dtype) || (dtype_is_float(number.dtype) && !is_float))
        return field_refuse_value(field, &number, is_float ? "one number" : "one integer", error);
    return numbers_convert(&number, 1, dtype, ROUND_ALL, out, error);
}

int field_refuse_options(const struct field *field, json_t *options, struct error *error)
{
    const char *option = json_object_iter_key(json_object_iter(options));
    if (option)
        return fail(error, EINVAL, "field '%s': %s has no option '%s'", field->name,
                    field->type->name, option);
    return 0;
}

int field_set_dtype(struct field *field, const char *name, struct error *error)
{
    if ((field->dtype = dtype_named(name)))
        return 0;
    return fail(error, EINVAL,
                "field '%s': there is no dtype '%s': use bool, int8 to int64, uint8 to uint64, "
                "float16 to float64, or bfloat16",
                field->name, name);
}

int field_set_length(struct field *field, json_int_t length, struct error *error)
{
    if (length < 1 || length > INT32_MAX)
        return fail(error, EINVAL, "field '%s': length must be from 1 to %d, not %lld", field->name,
                    INT32_MAX, (long long)length);
    field->shape[0] = length;
    field->length_name = text_format("%s_length", field->name);
    return field->length_name ? 0 : fail_no_memory(error);
}
