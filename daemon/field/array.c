/*
 * The Array field. Rows have the first sample's shape, or are padded or cut to `length`, or are
 * padded only as far as the batch's longest needs.
 */
#include "base/numbers.h"
#include "common/util.h"
#include "decode/file_kind.h"
#include "field/picture.h"
#include "field/value.h"

struct array_state {
    bool dtype_was_given;
    struct value padding; /* one element; zeroed to pad with zeros */
    int64_t multiple;     /* of a batch's padded length; 0 to pad all batches to `length` */
};

static const struct field_type trimmed_array_field;

static struct array_state *state_of(const struct field *field)
{
    return field->state;
}

static int set_padding(struct field *field, const json_t *fill, struct error *error)
{
    struct value *padding = &state_of(field)->padding;
    if (!field->length_name)
        return fail(error, EINVAL, "field '%s': fill needs a length to pad to", field->name);
    if (json_is_integer(fill))
        value_set_number(padding, DTYPE_INT64, &(int64_t){json_integer_value(fill)});
    else if (json_is_real(fill))
        value_set_number(padding, DTYPE_FLOAT64, &(double){json_real_value(fill)});
    else
        return fail(error, EINVAL, "field '%s': fill must be a number", field->name);
    return 0;
}

static int set_multiple(struct field *field, const json_t *option, struct error *error)
{
    json_int_t multiple = json_integer_value(option);
    if (!field->length_name)
        return fail(error, EINVAL,
                    "field '%s': pad_to_multiple_of needs a length, which longer rows are cut to",
                    field->name);
    if (multiple < 1 || field->shape[0] % multiple != 0)
        return fail(error, EINVAL,
                    "field '%s': pad_to_multiple_of must be 1 or more, and divide the length",
                    field->name);
    state_of(field)->multiple = multiple;
    field->type = &trimmed_array_field;
    return 0;
}

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    const char *dtype = NULL;
    json_t *length = NULL, *fill = NULL, *multiple = NULL;
    json_error_t problem;
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s?s, s?o, s?o, s?o}", "dtype", &dtype,
                       "length", &length, "fill", &fill, "pad_to_multiple_of", &multiple) < 0)
        return fail(error, EINVAL,
                    "field '%s': Array takes key, dtype, length, fill and pad_to_multiple_of: %s",
                    field->name, problem.text);
    if (length && !json_is_integer(length))
        return fail(error, EINVAL, "field '%s': length must be an integer", field->name);
    field->needs_measuring = true;
    state_of(field)->dtype_was_given = dtype != NULL;
    if ((dtype && field_set_dtype(field, dtype, error) < 0) ||
        (length && field_set_length(field, json_integer_value(length), error) < 0) ||
        (multiple && set_multiple(field, multiple, error) < 0))
        return error->code;
    return fill ? set_padding(field, fill, error) : 0;
}

/* Whether a part of a tar member's name, such as "meta.json.gz", starts with the extension. */
static bool is_named(const struct column *column, const char *extension)
{
    const char *found = strcasestr(column->name, extension);
    return found && (found == column->name || found[-1] == '.');
}

/* The sample's column, or NULL if the key has alternatives and so the column is unknown. */
static const struct column *sure_column(const struct field *field, uint64_t id)
{
    return field->columns.count == 1 ? field_column_of(field, id) ?: field->column : NULL;
}

static bool holds_image(const struct column *column, const struct value *value)
{
    if (is_image_file(value->bytes, value->size))
        return true;
    /* An image with a damaged header must not pass as raw numbers, but a tar's .img member may. */
    return column && (column->kind == COLUMN_IMAGE || column->kind == COLUMN_MASK) &&
           !column->may_be_raw &&
           !(column->untyped && (is_named(column, "img") || is_named(column, "image")));
}

/* What the bytes are, if not raw numbers. Text other than JSON may be read a byte at a time. */
static const char *kind_of_bytes(const struct field *field, const struct column *column,
                                 const struct value *value)
{
    const char *kind = other_file_kind(value->bytes, value->size);
    bool takes_bytes = dtype_size(field->dtype) == 1;
    if (kind)
        return kind;
    if (column && column->kind == COLUMN_AUDIO)
        return "an audio file";
    if (column && (column->kind == COLUMN_INT || column->kind == COLUMN_FLOAT))
        return "a number written as text";
    if (column && column->kind == COLUMN_TEXT &&
        (is_named(column, "json") || is_named(column, "jsn")))
        return "JSON text";
    if (!takes_bytes && looks_like_json(value->bytes, value->size))
        return "JSON text";
    return !takes_bytes && column && column->kind == COLUMN_TEXT ? "text" : NULL;
}

static int view_raw_bytes(const struct field *field, const struct column *column,
                          struct value *array, struct error *error)
{
    if (column && column->kind == COLUMN_ARRAY)
        return fail(error, EBADMSG, "it is not a .npy file");
    const char *kind = kind_of_bytes(field, column, array);
    if (kind)
        return fail(error, EINVAL,
                    "it is %s, and Array takes a .npy file, an image or raw numbers: use Audio, "
                    "Int or Float if one fits, or take it as Bytes and decode it yourself",
                    kind);
    if (!state_of(field)->dtype_was_given)
        return field_refuse_value(field, array, "those only with a dtype=", error);
    size_t width = dtype_size(field->dtype);
    if (array->size % width)
        return fail(error, EBADMSG, "its %zu bytes are not a whole number of %s", array->size,
                    dtype_text(field->dtype));
    array->dtype = field->dtype;
    array->ndim = 1;
    array->shape[0] = (int64_t)(array->size / width);
    return 0;
}

/* Gives `array` the image's shape and dtype, and no bytes: the decoder has those. */
static int open_image(const struct field *field, struct field_worker *worker,
                      const struct field_input *input, struct picture *picture, struct value *array,
                      struct error *error)
{
    struct picture_options options = {field, ROWS_ARRAY, .exif_transpose = EXIF_AS_FORMAT};
    if (picture_open(picture, &options, worker, input, error) < 0)
        return error->code;
    const struct image_header *header = &picture->header;
    *array = (struct value){
        .dtype = header->pixel.dtype,
        .ndim = header->pixel.channels > 1 ? 3 : 2,
        .shape = {header->size.height, header->size.width, header->pixel.channels},
    };
    return 0;
}

/* `picture` is opened if the value is an image file. */
static int view_array(const struct field *field, struct field_worker *worker,
                      const struct field_input *input, struct picture *picture, struct value *array,
                      struct error *error)
{
    if (field_view_value(input->value, array, error) < 0)
        return error->code;
    if (!array->dtype) {
        const struct column *column = sure_column(field, input->id);
        return holds_image(column, array) ? open_image(field, worker, input, picture, array, error)
                                          : view_raw_bytes(field, column, array, error);
    }
    if (field->length_name && array->ndim == 0)
        return field_refuse_value(field, array, "only arrays when it has a length", error);
    return 0;
}

static int convert_padding(struct field *field, struct error *error)
{
    struct value *padding = &state_of(field)->padding;
    uint8_t element[sizeof(padding->inline_)];
    if (numbers_convert(padding, 1, field->dtype, ROUND_FLOATS, element, error) < 0)
        return error_prefix(error, "fill");
    value_set_number(padding, field->dtype, element);
    return 0;
}

static int measure(struct field *field, struct field_worker *worker,
                   const struct field_input *input, struct error *error)
{
    AUTO(value) struct value array = {0};
    AUTO(picture) struct picture picture = {0};
    if (view_array(field, worker, input, &picture, &array, error) < 0)
        return error->code;
    if (!state_of(field)->dtype_was_given) /* Pillow gives int32 for an image of uint32 */
        field->dtype = picture.header.pixel.dtype == DTYPE_UINT32 ? DTYPE_INT32 : array.dtype;
    field->ndim = array.ndim;
    int64_t stride = 1;
    for (unsigned dim = array.ndim; dim-- > 0;) {
        if (dim > 0 || !field->length_name)
            field->shape[dim] = array.shape[dim];
        field->strides[dim] = stride;
        if (__builtin_mul_overflow(stride, field->shape[dim], &stride))
            return fail(error, EINVAL, "the array is too large");
    }
    return state_of(field)->padding.dtype ? convert_padding(field, error) : 0;
}

static int check_shape(const struct field *field, const struct value *array, struct error *error)
{
    bool padded = field->length_name != NULL, fits = array->ndim == field->ndim;
    for (unsigned dim = padded; fits && dim < field->ndim; dim++)
        fits = array->shape[dim] == field->shape[dim];
    if (fits)
        return 0;
    char found[SHAPE_TEXT_SIZE], wanted[SHAPE_TEXT_SIZE];
    return fail(error, EINVAL, "arrays of unequal shape: this one is %s, but %s gives %s. %s",
                shape_text(array->shape, array->ndim, found), field->measured_on,
                shape_text(field->shape, field->ndim, wanted),
                padded ? "Only the first dimension may differ"
                       : "Array(length=) pads or cuts the first dimension");
}

static void pad(const struct value *element, uint8_t *out, size_t size)
{
    if (!element->dtype || size == 0) {
        memset(out, 0, size);
        return;
    }
    memcpy(out, element->bytes, element->size);
    for (size_t done = element->size; done < size; done *= 2)
        memcpy(out + done, out, MIN(done, size - done));
}

static enum rounding rounding_of(const struct field *field)
{
    return state_of(field)->dtype_was_given ? ROUND_FLOATS : ROUND_NOTHING;
}

static int convert_elements(const struct field *field, const struct value *array, size_t count,
                            uint8_t *output, struct error *error)
{
    return numbers_convert(array, count, field->dtype, rounding_of(field), output, error);
}

/* Converts an image's rows into the output as they are decoded. */
struct element_sink {
    struct row_sink sink;
    const struct field *field;
    enum dtype dtype;
    uint8_t *next;
    struct error *error;
    int result;
};

static void put_elements(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct element_sink *elements = CONTAINER_OF(sink, struct element_sink, sink);
    const struct field *field = elements->field;
    size_t row_length = (size_t)field->strides[0];
    for (size_t y = 0; elements->result == 0 && y < count; y++) {
        struct value row = {rows + y * stride, .dtype = elements->dtype};
        elements->result =
            convert_elements(field, &row, row_length, elements->next, elements->error);
        elements->next += row_length * dtype_size(field->dtype);
    }
}

static int decode_elements(const struct field *field, const struct picture *picture,
                           struct field_worker *worker, struct field_output output,
                           struct error *error)
{
    const struct image_header *header = &picture->header;
    struct element_sink elements = {
        {put_elements}, field, header->pixel.dtype, output.data, .error = error};
    struct image_rect kept = {0, 0, header->size.width, (uint32_t)*output.length};
    size_t claim = picture_claim_memory(worker, header->scratch_bytes);
    int result = picture_read(picture, worker, kept, &elements.sink, error);
    budget_release(worker->large_images, claim);
    return result ?: elements.result;
}

static int fill(const struct field *field, struct field_worker *worker,
                const struct field_input *input, struct field_output output, struct error *error)
{
    AUTO(value) struct value array = {0};
    AUTO(picture) struct picture picture = {0};
    if (view_array(field, worker, input, &picture, &array, error) < 0 ||
        check_shape(field, &array, error) < 0)
        return error->code;
    size_t count = 1;
    if (field->ndim > 0) {
        *output.length = MIN(array.shape[0], field->shape[0]);
        count = (size_t)(*output.length * field->strides[0]);
    }
    size_t used = count * dtype_size(field->dtype);
    if (!state_of(field)->multiple) /* otherwise join() pads */
        pad(&state_of(field)->padding, output.data + used, field->row_size - used);
    if (picture.header.pixel.dtype)
        return decode_elements(field, &picture, worker, output, error);
    if (count * dtype_size(array.dtype) > array.size)
        return fail(error, EBADMSG, "it has fewer elements than its shape says");
    return convert_elements(field, &array, count, output.data, error);
}

static bool describe_copy(const struct field *field, unsigned index, struct field_copy *copy)
{
    *copy = (struct field_copy){field->columns.items[0], field->ndim, field->shape,
                                .count = field->row_size / dtype_size(field->dtype),
                                .rounding = rounding_of(field)};
    return index == 0 && !field->length_name && !field->ragged;
}

/* The client can write to the slot, so a length that is read from it must be bounded. */
static uint64_t length_in_slot(const struct field *field, const uint8_t *slot, uint32_t row,
                               uint64_t limit)
{
    uint64_t length;
    memcpy(&length, slot + field->lengths_offset + row * sizeof(length), sizeof(length));
    return MIN(length, limit);
}

/* Moves the rows together, each padded to the longest's length rounded up. */
static uint64_t join(const struct field *field, uint8_t *slot, uint32_t rows)
{
    uint64_t longest = 1, multiple = (uint64_t)state_of(field)->multiple;
    for (uint32_t row = 0; row < rows; row++)
        longest = MAX(longest, length_in_slot(field, slot, row, (uint64_t)field->shape[0]));
    uint64_t padded = div_round_up(longest, multiple) * multiple;
    size_t item_size = (size_t)field->strides[0] * dtype_size(field->dtype);
    for (uint32_t row = 0; row < rows; row++) {
        uint8_t *packed = field_row(field, slot, 0) + row * padded * item_size;
        size_t used = length_in_slot(field, slot, row, padded) * item_size;
        memmove(packed, field_row(field, slot, row), used);
        pad(&state_of(field)->padding, packed + used, padded * item_size - used);
    }
    return padded;
}

#define OTHER_KINDS \
    (1 << COLUMN_INT | 1 << COLUMN_FLOAT | 1 << COLUMN_BYTES | 1 << COLUMN_IMAGE | 1 << COLUMN_MASK)

/* What an Array with pad_to_multiple_of becomes, once it is configured. */
static const struct field_type trimmed_array_field = {
    .name = "Array",
    .kind = COLUMN_ARRAY,
    .other_kinds = OTHER_KINDS,
    .measure = measure,
    .fill = fill,
    .join = join,
};

const struct field_type array_field = {
    .name = "Array",
    .kind = COLUMN_ARRAY,
    .other_kinds = OTHER_KINDS,
    .state_size = sizeof(struct array_state),
    .configure = configure,
    .measure = measure,
    .fill = fill,
    .describe_copy = describe_copy,
};
