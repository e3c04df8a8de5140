#include "source/arrow/span.h"

#include <inttypes.h>

#include "common/util.h"

/* An array's buffers. Values follow the offsets, in the layouts that have those. */
enum {
    VALIDITY = 0,
    VALUES = 1,
    OFFSETS = 1,
    VIEWS = 1,
    VALUES_AFTER_OFFSETS = 2
};

/* An item of a view type. A short value lies in the view itself, from `prefix` on. */
struct view {
    uint32_t size, prefix, buffer, offset;
};

#define MAX_INLINE_SIZE (sizeof(struct view) - offsetof(struct view, prefix))

int span_fail_offsets(struct error *error)
{
    return fail(error, EBADMSG, "its offsets do not add up");
}

static int read_buffer(const struct span *span, int buffer, uint64_t offset, uint64_t size,
                       struct value *part, struct error *error)
{
    return buffer_read(&span->batch->reader, span->array.buffers[buffer], offset, size, part,
                       error);
}

/* The bytes that hold one bit for each item, for bit_of(). */
static int read_bits(const struct span *span, int buffer, struct value *bits, struct error *error)
{
    uint64_t size = span->count ? (span->first % 8 + span->count + 7) / 8 : 0;
    return read_buffer(span, buffer, span->first / 8, size, bits, error);
}

static bool bit_of(const struct span *span, const struct value *bits, uint64_t item)
{
    uint64_t bit = span->first % 8 + item;
    return bits->bytes[bit / 8] >> bit % 8 & 1;
}

int span_has_null(const struct span *span, bool *has_null, struct error *error)
{
    if (span->first > span->array.length || span->count > span->array.length - span->first)
        return span_fail_offsets(error);
    *has_null = span->field->layout == LAYOUT_NULL;
    if (*has_null || span->array.nulls == 0)
        return 0;
    AUTO(value) struct value bits = {0};
    int result = read_bits(span, VALIDITY, &bits, error);
    for (uint64_t i = 0; result == 0 && !*has_null && i < span->count; i++)
        *has_null = !bit_of(span, &bits, i);
    return result;
}

int span_check_present(const struct span *span, const char *if_null, struct error *error)
{
    bool has_null = false;
    int result = span_has_null(span, &has_null, error);
    return has_null ? fail(error, EBADMSG, "%s", if_null) : result;
}

static int read_offsets(const struct span *span, struct value *offsets, struct error *error)
{
    size_t size = span->field->offset_size;
    return read_buffer(span, OFFSETS, span->first * size, (span->count + 1) * size, offsets, error);
}

static int64_t offset_of(const struct span *span, const struct value *offsets, uint64_t item)
{
    size_t size = span->field->offset_size;
    int32_t narrow;
    int64_t wide;
    memcpy(size == 4 ? (void *)&narrow : &wide, offsets->bytes + item * size, size == 4 ? 4 : 8);
    return size == 4 ? narrow : wide;
}

int span_find_contents(const struct span *span, uint64_t *first, uint64_t *each,
                       struct error *error)
{
    *each = span->field->width;
    if (span->field->offset_size == 0 || span->count == 0)
        return __builtin_mul_overflow(span->first, *each, first) ? span_fail_offsets(error) : 0;
    AUTO(value) struct value offsets = {0};
    int result = read_offsets(span, &offsets, error);
    if (result < 0)
        return result;
    *first = (uint64_t)offset_of(span, &offsets, 0);
    for (uint64_t i = 0; i < span->count; i++) {
        int64_t start = offset_of(span, &offsets, i), end = offset_of(span, &offsets, i + 1);
        if (start < 0 || end < start)
            return span_fail_offsets(error);
        if (i > 0 && (uint64_t)(end - start) != *each)
            return fail(error, EBADMSG,
                        "it is not rectangular: it has lists of %" PRIu64 " and of %" PRId64, *each,
                        end - start);
        *each = (uint64_t)(end - start);
    }
    return 0;
}

int span_find_all_contents(const struct span *span, uint64_t *first, uint64_t *total,
                           struct error *error)
{
    if (span->field->offset_size == 0 || span->count == 0) {
        bool overflows = __builtin_mul_overflow(span->first, span->field->width, first) ||
                         __builtin_mul_overflow(span->count, span->field->width, total);
        return overflows ? span_fail_offsets(error) : 0;
    }
    AUTO(value) struct value offsets = {0};
    int result = read_offsets(span, &offsets, error);
    if (result < 0)
        return result;
    int64_t start = offset_of(span, &offsets, 0), end = offset_of(span, &offsets, span->count);
    if (start < 0 || end < start)
        return span_fail_offsets(error);
    *first = (uint64_t)start;
    *total = (uint64_t)(end - start);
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

int span_read_numbers(const struct span *span, enum dtype dtype, struct value *value,
                      struct error *error)
{
    size_t size = dtype_size(dtype);
    value->dtype = dtype;
    if (dtype == DTYPE_BOOL)
        return read_booleans(span, value, error);
    return buffer_read_value(&span->batch->reader, span->array.buffers[VALUES], span->first * size,
                             span->count * size, value, error);
}

int span_read_unsigned(const struct span *span, enum dtype dtype, const char *what, uint64_t *out,
                       struct error *error)
{
    AUTO(value) struct value number = {0};
    int result = span_read_numbers(span, dtype, &number, error);
    if (result < 0)
        return result;
    memcpy(out, number.bytes, number.size);
    bool is_signed = dtype == DTYPE_INT8 || dtype == DTYPE_INT16 || dtype == DTYPE_INT32;
    if (is_signed && number.bytes[number.size - 1] & 0x80)
        return fail(error, EBADMSG, "its %s is negative", what);
    return 0;
}

static int read_viewed(const struct span *span, struct value *value, struct error *error)
{
    const struct batch *batch = span->batch;
    struct view view;
    uint64_t at = span->first * sizeof(view);
    AUTO(value) struct value stored = {0};
    int result = read_buffer(span, VIEWS, at, sizeof(view), &stored, error);
    if (result < 0)
        return result;
    memcpy(&view, stored.bytes, sizeof(view));
    if (view.size <= MAX_INLINE_SIZE)
        return buffer_read_value(&batch->reader, span->array.buffers[VIEWS],
                                 at + offsetof(struct view, prefix), view.size, value, error);
    if (view.buffer >= span->array.viewed_count)
        return span_fail_offsets(error);
    struct extent viewed =
        batch_viewed_buffer(batch->record, (size_t)span->array.first_viewed + view.buffer);
    return buffer_read_value(&batch->reader, viewed, view.offset, view.size, value, error);
}

/* The bytes of all the items, which lie one after another. */
static int read_consecutive(const struct span *span, struct value *value, struct error *error)
{
    uint64_t first = 0, size = 0;
    int buffer = span->field->offset_size ? VALUES_AFTER_OFFSETS : VALUES;
    return span_find_all_contents(span, &first, &size, error)
               ?: buffer_read_value(&span->batch->reader, span->array.buffers[buffer], first, size,
                                    value, error);
}

/* Fails as source_fail_null() does if the one item is null. */
static int refuse_null(const struct span *span, struct value *value, struct error *error)
{
    bool is_null = false;
    int result = span_has_null(span, &is_null, error);
    return is_null ? source_fail_null(value, error) : result;
}

/* The span's array holds values, and not a dictionary's keys. */
static int read_stored(const struct span *span, struct value *value, struct error *error)
{
    return refuse_null(span, value, error)
               ?: (span->field->is_view ? read_viewed : read_consecutive)(span, value, error);
}

static int read_from_dictionary(const struct span *keys, struct value *value, struct error *error)
{
    uint64_t key = 0;
    int result =
        refuse_null(keys, value, error)
            ?: span_read_unsigned(keys, keys->field->key_dtype, "dictionary key", &key, error);
    if (result < 0)
        return result;
    if (!keys->array.dictionary)
        return fail(error, EBADMSG, "its dictionary is missing");
    struct batch dictionary = *keys->batch;
    dictionary.number -= keys->array.dictionary;
    dictionary.record = index_record(dictionary.index, dictionary.number);
    while (key < batch_head(dictionary.record).first_key) {
        dictionary.number -= batch_head(dictionary.record).earlier;
        dictionary.record = index_record(dictionary.index, dictionary.number);
    }
    struct batch_head head = batch_head(dictionary.record);
    dictionary.reader.codec = (enum codec)head.codec;
    struct span entry = {&dictionary, keys->field, batch_array(dictionary.record, 0),
                         key - head.first_key, 1};
    if (entry.first >= entry.array.length)
        return fail(error, EBADMSG, "its dictionary has no key %" PRIu64, key);
    return read_stored(&entry, value, error);
}

int span_read_bytes(const struct span *span, struct value *value, struct error *error)
{
    return (span->field->key_dtype ? read_from_dictionary : read_stored)(span, value, error);
}

int span_preload_bytes(const struct span *span, struct error *error)
{
    const struct arrow_field *field = span->field;
    AUTO(value) struct value all = {0};
    if (!field->key_dtype && !field->is_view)
        return read_consecutive(span, &all, error);
    size_t size = field->key_dtype ? dtype_size(field->key_dtype) : sizeof(struct view);
    int result = read_buffer(span, VALUES, span->first * size, span->count * size, &all, error);
    if (result < 0)
        return result;
    /* Asking for several items at once lets neighbours share a read. Errors show again later. */
    const struct fetch *fetch = span->batch->reader.fetch;
    struct span item = *span;
    for (item.count = 1; item.first < span->first + span->count; item.first++) {
        AUTO(value) struct value bytes = {0};
        struct error ignored;
        if (span_read_bytes(&item, &bytes, &ignored) == -EAGAIN)
            result = -EAGAIN;
        if (result && fetch->wanted_count == FETCH_MAX_WANTED)
            break;
    }
    return result;
}
