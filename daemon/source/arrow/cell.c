#include "source/arrow/cell.h"

#include <inttypes.h>

#include "source/arrow/columns.h"

/* An array's buffers. Values follow the offsets, in the layouts that have those. */
enum {
    VALIDITY = 0,
    VALUES = 1,
    OFFSETS = 1,
    VALUES_AFTER_OFFSETS = 2
};

/* Consecutive items of one array. */
struct span {
    const struct buffer_reader *reader;
    const struct arrow_field *field;
    struct batch_array array;
    uint64_t first, count;
};

static struct span span_of(const struct batch *batch, size_t field, uint64_t first, uint64_t count)
{
    return (struct span){&batch->reader, &batch->schema->fields[field],
                         batch_array(batch->record, field), first, count};
}

static int fail_offsets(struct error *error)
{
    return fail(error, EBADMSG, "its offsets do not add up");
}

/* The bytes that hold one bit for each item, for bit_of(). */
static int read_bits(const struct span *span, int buffer, struct value *bits, struct error *error)
{
    uint64_t size = span->count ? (span->first % 8 + span->count + 7) / 8 : 0;
    return buffer_read(span->reader, span->array.buffers[buffer], span->first / 8, size, bits,
                       error);
}

static bool bit_of(const struct span *span, const struct value *bits, uint64_t item)
{
    uint64_t bit = span->first % 8 + item;
    return bits->bytes[bit / 8] >> bit % 8 & 1;
}

/* Fails unless the items exist and none is null. */
static int check_present(const struct span *span, const char *if_null, struct error *error)
{
    if (span->first > span->array.length || span->count > span->array.length - span->first)
        return fail_offsets(error);
    if (span->array.nulls == 0)
        return 0;
    AUTO(value) struct value bits = {0};
    int result = read_bits(span, VALIDITY, &bits, error);
    for (uint64_t i = 0; result == 0 && i < span->count; i++) {
        if (!bit_of(span, &bits, i))
            return fail(error, EBADMSG, "%s", if_null);
    }
    return result;
}

static int64_t offset_of(const struct value *offsets, size_t size, uint64_t item)
{
    int32_t narrow;
    int64_t wide;
    memcpy(size == 4 ? (void *)&narrow : &wide, offsets->bytes + item * size, size == 4 ? 4 : 8);
    return size == 4 ? narrow : wide;
}

/* Finds where the lists' contents start, and their length, which must be the same for all. */
static int find_contents(const struct span *span, uint64_t *first, uint64_t *each,
                         struct error *error)
{
    size_t size = span->field->offset_size;
    *each = span->field->width;
    if (size == 0 || span->count == 0)
        return __builtin_mul_overflow(span->first, *each, first) ? fail_offsets(error) : 0;
    AUTO(value) struct value offsets = {0};
    int result = buffer_read(span->reader, span->array.buffers[OFFSETS], span->first * size,
                             (span->count + 1) * size, &offsets, error);
    if (result < 0)
        return result;
    *first = (uint64_t)offset_of(&offsets, size, 0);
    for (uint64_t i = 0; i < span->count; i++) {
        int64_t start = offset_of(&offsets, size, i), end = offset_of(&offsets, size, i + 1);
        if (start < 0 || end < start)
            return fail_offsets(error);
        if (i > 0 && (uint64_t)(end - start) != *each)
            return fail(error, EBADMSG,
                        "it is not rectangular: it has lists of %" PRIu64 " and of %" PRId64, *each,
                        end - start);
        *each = (uint64_t)(end - start);
    }
    return 0;
}

static int read_booleans(const struct span *span, struct value *value, struct error *error)
{
    AUTO(value) struct value bits = {0};
    int result = read_bits(span, VALUES, &bits, error);
    if (result < 0)
        return result;
    if (span->count > sizeof(value->inline_) && !(value->owned = malloc(span->count)))
        return fail_no_memory(error);
    uint8_t *flags = value->owned ?: value->inline_;
    for (uint64_t i = 0; i < span->count; i++)
        flags[i] = bit_of(span, &bits, i);
    value->bytes = flags;
    value->size = span->count;
    return 0;
}

static int read_numbers(const struct span *span, enum dtype dtype, struct value *value,
                        struct error *error)
{
    size_t size = dtype_size(dtype);
    value->dtype = dtype;
    if (dtype == DTYPE_BOOL)
        return read_booleans(span, value, error);
    return buffer_read_value(span->reader, span->array.buffers[VALUES], span->first * size,
                             span->count * size, value, error);
}

/* A number, or lists of them: each level adds a dimension. */
static int read_array(const struct batch *batch, size_t field, struct span span,
                      struct value *value, struct error *error)
{
    const struct tensor_type *tensor = &span.field->tensor;
    while (span.field->layout != LAYOUT_NUMBER) {
        tensor = &span.field->tensor;
        uint64_t first = 0, each, count;
        int result = find_contents(&span, &first, &each, error);
        if (result < 0)
            return result;
        if (__builtin_mul_overflow(span.count, each, &count))
            return fail_offsets(error);
        value->shape[value->ndim++] = (int64_t)each;
        span = span_of(batch, ++field, first, count);
        result = check_present(&span, "it holds a null", error);
        if (result < 0)
            return result;
    }
    /* An excerpt of a permuted tensor's bytes would not be an excerpt of its value. */
    if (tensor->is_permuted)
        batch->reader.fetch->excerpt = (struct excerpt){0};
    int result = read_numbers(&span, span.field->dtype, value, error);
    return result == 0 && tensor->ndim ? tensor_reshape(tensor, value, error) : result;
}

static int read_bytes(const struct span *span, struct value *value, struct error *error)
{
    uint64_t first = 0, size;
    int result = find_contents(span, &first, &size, error);
    int buffer = span->field->offset_size ? VALUES_AFTER_OFFSETS : VALUES;
    return result < 0 ? result
                      : buffer_read_value(span->reader, span->array.buffers[buffer], first, size,
                                          value, error);
}

/* One integer that cannot be negative. `what` names it in errors. */
static int read_unsigned(const struct span *span, enum dtype dtype, const char *what, uint64_t *out,
                         struct error *error)
{
    AUTO(value) struct value number = {0};
    int result = read_numbers(span, dtype, &number, error);
    if (result < 0)
        return result;
    memcpy(out, number.bytes, number.size);
    bool is_signed = dtype == DTYPE_INT8 || dtype == DTYPE_INT16 || dtype == DTYPE_INT32;
    if (is_signed && number.bytes[number.size - 1] & 0x80)
        return fail(error, EBADMSG, "its %s is negative", what);
    return 0;
}

static int read_from_dictionary(const struct batch *batch, const struct span *keys,
                                struct value *value, struct error *error)
{
    uint64_t key = 0;
    int result = read_unsigned(keys, keys->field->key_dtype, "dictionary key", &key, error);
    if (result < 0)
        return result;
    if (!keys->array.dictionary)
        return fail(error, EBADMSG, "its dictionary is missing");
    uint64_t number = batch->number - keys->array.dictionary;
    struct index_record record = index_record(batch->index, number);
    while (key < batch_head(record).first_key) {
        number -= batch_head(record).earlier;
        record = index_record(batch->index, number);
    }
    struct buffer_reader reader = batch->reader;
    reader.codec = (enum codec)batch_head(record).codec;
    struct span entry = {&reader, keys->field, batch_array(record, 0),
                         key - batch_head(record).first_key, 1};
    if (entry.first >= entry.array.length)
        return fail(error, EBADMSG, "its dictionary has no key %" PRIu64, key);
    result = check_present(&entry, "it is null", error);
    return result < 0 ? result : read_bytes(&entry, value, error);
}

/* An Image or Audio struct. */
static int read_embedded_file(const struct batch *batch, size_t field, uint64_t row,
                              struct value *value, struct error *error)
{
    struct span bytes = span_of(batch, arrow_schema_child(batch->schema, field, "bytes"), row, 1);
    int result = check_present(
        &bytes, "it has only a path and no bytes: save_to_disk() embeds the files", error);
    return result < 0 ? result : read_bytes(&bytes, value, error);
}

static int read_rate(const struct batch *batch, size_t field, uint64_t row, uint32_t *hertz,
                     struct error *error)
{
    struct span span = span_of(batch, field, row, 1);
    uint64_t rate = 0;
    int result = check_present(&span, "its sampling rate is null", error)
                     ?: read_unsigned(&span, span.field->dtype, "sampling rate", &rate, error);
    if (result == 0 && (rate == 0 || rate > UINT32_MAX))
        return fail(error, EBADMSG, "its sampling rate is out of range");
    *hertz = (uint32_t)rate;
    return result;
}

static int read_audio_array(const struct batch *batch, struct audio_struct audio, uint64_t row,
                            struct value *value, struct error *error)
{
    struct span array = span_of(batch, audio.array, row, 1);
    return read_rate(batch, audio.rate, row, &value->sample_rate, error)
        ?: check_present(&array, "its array is null", error)
        ?: read_array(batch, audio.array, array, value, error);
}

static int read_struct(const struct batch *batch, size_t field, uint64_t row, struct value *value,
                       struct error *error)
{
    struct audio_struct audio;
    return arrow_audio_struct(batch->schema, field, &audio)
               ? read_audio_array(batch, audio, row, value, error)
               : read_embedded_file(batch, field, row, value, error);
}

int cell_read(const struct batch *batch, size_t field, uint64_t row, struct value *value,
              struct error *error)
{
    struct span span = span_of(batch, field, row, 1);
    int result = check_present(&span, "it is null", error);
    if (result < 0)
        return result;
    if (span.field->key_dtype)
        return read_from_dictionary(batch, &span, value, error);
    if (span.field->layout == LAYOUT_STRUCT)
        return read_struct(batch, field, row, value, error);
    if (span.field->layout == LAYOUT_BYTES || span.field->layout == LAYOUT_FIXED_BYTES)
        return read_bytes(&span, value, error);
    return read_array(batch, field, span, value, error);
}
