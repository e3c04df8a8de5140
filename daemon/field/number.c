/* The Int, Float and MultiHot fields. */
#include <inttypes.h>

#include "base/numbers.h"
#include "field/value.h"

static int take_class(const struct field *field, const struct value *value, int64_t *label,
                      struct error *error)
{
    if (field_convert_number(field, value, DTYPE_INT64, (uint8_t *)label, error) < 0)
        return error->code;
    if (*label < 0 || *label >= field->shape[0])
        return fail(error, EINVAL, "its label is %" PRId64 ", but num_classes is %" PRId64, *label,
                    field->shape[0]);
    return 0;
}

static int fill_one_hot(const struct field *field, const struct value *value, float *weights,
                        struct error *error)
{
    int64_t label = 0;
    if (take_class(field, value, &label, error) < 0)
        return error->code;
    memset(weights, 0, field->row_size);
    weights[label] = 1;
    return 0;
}

static int fill(const struct field *field, struct field_worker *worker,
                const struct field_input *input, struct field_output output, struct error *error)
{
    return field->ndim
               ? fill_one_hot(field, input->value, (float *)output.data, error)
               : field_convert_number(field, input->value, field->dtype, output.data, error);
}

static bool describe_copy(const struct field *field, unsigned index, struct field_copy *copy)
{
    *copy = field_copy_of_number(field, 0);
    return index == 0 && field->ndim == 0;
}

void field_make_one_hot(struct field *field, uint32_t classes)
{
    field->dtype = DTYPE_FLOAT32;
    field->ndim = 1;
    field->shape[0] = classes;
    field->strides[0] = 1;
}

static int configure_int(struct field *field, json_t *options, const struct field_context *context,
                         struct error *error)
{
    if (field->column && field->column->is_label_list)
        return fail(error, EINVAL, "field '%s': each sample has a list of labels: use MultiHot",
                    field->name);
    field->dtype = DTYPE_INT64;
    return field_refuse_options(field, options, error);
}

static int configure_float(struct field *field, json_t *options,
                           const struct field_context *context, struct error *error)
{
    const char *dtype = "float32";
    json_error_t problem;
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s?s}", "dtype", &dtype) < 0)
        return fail(error, EINVAL, "field '%s': Float takes key and dtype: %s", field->name,
                    problem.text);
    if (field_set_dtype(field, dtype, error) < 0)
        return error->code;
    if (!dtype_is_float(field->dtype))
        return fail(error, EINVAL, "field '%s': a Float cannot be %s: use Int or Array",
                    field->name, dtype);
    return 0;
}

static int configure_multi_hot(struct field *field, json_t *options,
                               const struct field_context *context, struct error *error)
{
    bool is_named = field->column && (field->column->has_classes || field->column->is_label_list);
    json_int_t named = is_named ? (json_int_t)context->source->classes.count : 0, classes = named;
    json_error_t problem;
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s?I}", "num_classes", &classes) < 0)
        return fail(error, EINVAL, "field '%s': MultiHot takes key and num_classes: %s",
                    field->name, problem.text);
    if (classes < 1 || classes > INT32_MAX)
        return fail(error, EINVAL,
                    "field '%s': pass feedd.MultiHot(num_classes=...), from 1 to %d, for lists of "
                    "class numbers. For lists that have a 0 or a 1 for each class, use Array",
                    field->name, INT32_MAX);
    if (named && classes != named)
        return fail(error, EINVAL, "field '%s': num_classes is %lld, but there are %lld classes",
                    field->name, (long long)classes, (long long)named);
    field_make_one_hot(field, (uint32_t)classes);
    return 0;
}

static int fill_multi_hot(const struct field *field, struct field_worker *worker,
                          const struct field_input *input, struct field_output output,
                          struct error *error)
{
    AUTO(value) struct value list = {0};
    if (field_view_value(input->value, &list, error) < 0)
        return error->code;
    if ((!list.dtype && !numbers_parse(&list, false)) || dtype_is_float(list.dtype) ||
        list.dtype == DTYPE_BOOL || list.ndim > 1)
        return field_refuse_value(field, &list, "a list of class numbers", error);
    float *weights = memset(output.data, 0, field->row_size);
    for (size_t at = 0, width = dtype_size(list.dtype); at + width <= list.size; at += width) {
        struct value item = {list.bytes + at, width, .dtype = list.dtype};
        int64_t label = 0;
        if (take_class(field, &item, &label, error) < 0)
            return error->code;
        /* Numbers that repeat are most likely a 0 or a 1 for each class. */
        if (weights[label] != 0 && label <= 1 && list.size == (size_t)field->shape[0] * width &&
            !(field->column && field->column->has_classes))
            return fail(error, EINVAL,
                        "it lists class %" PRId64
                        " twice: for a 0 or a 1 for each class, use Array",
                        label);
        weights[label] = 1;
    }
    return 0;
}

#define SPELLED_KINDS (1 << COLUMN_TEXT | 1 << COLUMN_BYTES)

const struct field_type int_field = {"Int",
                                     COLUMN_INT,
                                     SPELLED_KINDS | 1 << COLUMN_ARRAY,
                                     .configure = configure_int,
                                     .fill = fill,
                                     .describe_copy = describe_copy};
const struct field_type float_field = {"Float",
                                       COLUMN_FLOAT,
                                       SPELLED_KINDS | 1 << COLUMN_ARRAY | 1 << COLUMN_INT,
                                       .configure = configure_float,
                                       .fill = fill,
                                       .describe_copy = describe_copy};
const struct field_type multi_hot_field = {"MultiHot", COLUMN_ARRAY, 1 << COLUMN_INT,
                                           .configure = configure_multi_hot,
                                           .fill = fill_multi_hot};
