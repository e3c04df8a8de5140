#include "source/arrow/cell.h"

#include "source/arrow/columns.h"
#include "source/arrow/nested.h"

/* A number, or lists of them: each level adds a dimension. */
static int read_array(const struct batch *batch, size_t field, struct span span,
                      struct value *value, struct error *error)
{
    const struct tensor_type *tensor = &span.field->tensor;
    while (span.field->layout != LAYOUT_NUMBER) {
        tensor = &span.field->tensor;
        uint64_t first = 0, each, count;
        int result = span_find_contents(&span, &first, &each, error);
        if (result < 0)
            return result;
        if (__builtin_mul_overflow(span.count, each, &count))
            return span_fail_offsets(error);
        value->shape[value->ndim++] = (int64_t)each;
        span = span_of(batch, ++field, first, count);
        result = span_check_present(&span, "it holds a null", error);
        if (result < 0)
            return result;
    }
    /* An excerpt of a permuted tensor's bytes would not be an excerpt of its value. */
    if (tensor->is_permuted)
        batch->reader.fetch->excerpt = (struct excerpt){0};
    int result = span_read_numbers(&span, span.field->dtype, value, error);
    return result == 0 && tensor->ndim ? tensor_reshape(tensor, value, error) : result;
}

static int read_by_path(const struct span *span, struct value *value, struct error *error)
{
    struct fetch *fetch = span->batch->reader.fetch;
    if (span->field->layout != LAYOUT_BYTES)
        return fail(error, EBADMSG, "it has neither bytes nor a path");
    /* The excerpt is meant for the file, and not for its path. */
    struct excerpt excerpt = fetch->excerpt;
    fetch->excerpt = (struct excerpt){0};
    AUTO(value) struct value path = {0};
    int result = span_read_bytes(span, &path, error);
    fetch->excerpt = excerpt;
    if (path.is_null)
        return fail(error, EBADMSG, "it has neither bytes nor a path");
    return result ?: fetch_named_file(fetch, span->batch->store, &path, value, error);
}

/* An Image or Audio struct. */
static int read_embedded_file(const struct batch *batch, size_t field, uint64_t row,
                              struct value *value, struct error *error)
{
    struct span bytes = span_of(batch, arrow_schema_child(batch->schema, field, "bytes"), row, 1);
    struct span path = span_of(batch, arrow_schema_child(batch->schema, field, "path"), row, 1);
    bool has_only_path = false;
    int result = span_has_null(&bytes, &has_only_path, error);
    if (result < 0)
        return result;
    return has_only_path ? read_by_path(&path, value, error)
                         : span_read_bytes(&bytes, value, error);
}

static int read_rate(const struct batch *batch, size_t field, uint64_t row, uint32_t *hertz,
                     struct error *error)
{
    struct span span = span_of(batch, field, row, 1);
    uint64_t rate = 0;
    int result = span_check_present(&span, "its sampling rate is null", error)
                     ?: span_read_unsigned(&span, span.field->dtype, "sampling rate", &rate, error);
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
        ?: span_check_present(&array, "its array is null", error)
        ?: read_array(batch, audio.array, array, value, error);
}

int cell_read(const struct batch *batch, size_t field, uint64_t row, struct value *value,
              struct error *error)
{
    struct span span = span_of(batch, field, row, 1);
    if (span.field->layout == LAYOUT_BYTES || span.field->layout == LAYOUT_FIXED_BYTES)
        return span_read_bytes(&span, value, error);
    bool is_null = false;
    int result = span_has_null(&span, &is_null, error);
    if (result < 0 || is_null)
        return result ?: source_fail_null(value, error);
    if (arrow_is_numeric(span.field))
        return read_array(batch, field, span, value, error);
    if (arrow_is_embedded_file(batch->schema, field))
        return read_embedded_file(batch, field, row, value, error);
    struct audio_struct audio;
    return arrow_audio_struct(batch->schema, field, &audio)
               ? read_audio_array(batch, audio, row, value, error)
               : nested_read_json(batch, field, row, value, error);
}
