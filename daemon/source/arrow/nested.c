#include "source/arrow/nested.h"

#include "source/json_text.h"

static bool has_items(const struct arrow_field *field)
{
    return field->layout == LAYOUT_LIST || field->layout == LAYOUT_FIXED_LIST;
}

/*
 * Has the items and all that they hold read, with one range for each buffer. Reading them one by
 * one would take several reads for each.
 */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static int preload(const struct batch *batch, size_t field, uint64_t first, uint64_t count,
                   struct error *error)
{
    struct span span = span_of(batch, field, first, count);
    bool has_null;
    int result = span_has_null(&span, &has_null, error);
    if (result < 0 || count == 0)
        return result;
    if (span.field->layout == LAYOUT_BYTES)
        return span_preload_bytes(&span, error);
    if (span.field->layout == LAYOUT_NUMBER) {
        AUTO(value) struct value numbers = {0};
        return span_read_numbers(&span, span.field->dtype, &numbers, error);
    }
    if (has_items(span.field))
        return span_find_all_contents(&span, &first, &count, error)
                   ?: preload(batch, field + 1, first, count, error);
    for (size_t i = field + 1; i < span.field->end; i = batch->schema->fields[i].end) {
        int child = preload(batch, i, first, count, error);
        if (child < 0 && child != -EAGAIN)
            return child;
        result = result ?: child;
    }
    return result;
}

static int put_item(struct json_text *json, const struct batch *batch, size_t field, uint64_t item,
                    struct error *error);

// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static int put_list(struct json_text *json, const struct span *list, size_t field,
                    struct error *error)
{
    uint64_t first = 0, count = 0;
    int result =
        span_find_all_contents(list, &first, &count, error) ?: json_text_put(json, "[", error);
    for (uint64_t i = 0; result == 0 && i < count; i++)
        result = json_text_put(json, i ? "," : "", error)
                     ?: put_item(json, list->batch, field + 1, first + i, error);
    return result ?: json_text_put(json, "]", error);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static int put_struct(struct json_text *json, const struct span *span, size_t field,
                      struct error *error)
{
    const struct arrow_field *fields = span->batch->schema->fields;
    int result = json_text_put(json, "{", error);
    for (size_t i = field + 1; result == 0 && i < fields[field].end; i = fields[i].end)
        result = json_text_put_key(json, fields[i].name, i == field + 1, error)
                     ?: put_item(json, span->batch, i, span->first, error);
    return result ?: json_text_put(json, "}", error);
}

static int put_text(struct json_text *json, const struct span *span, struct error *error)
{
    AUTO(value) struct value text = {0};
    struct error cause;
    int result = span_read_bytes(span, &text, &cause);
    if (text.is_null) /* in its dictionary */
        return json_text_put(json, "null", error);
    if (result < 0 && result != -EAGAIN)
        *error = cause;
    if (result < 0)
        return result;
    return span->field->is_json ? json_text_put_bytes(json, text.bytes, text.size, error)
                                : json_text_put_string(json, text.bytes, text.size, error);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static int put_item(struct json_text *json, const struct batch *batch, size_t field, uint64_t item,
                    struct error *error)
{
    struct span span = span_of(batch, field, item, 1);
    bool is_null = false;
    int result = span_has_null(&span, &is_null, error);
    if (result < 0 || is_null)
        return result ?: json_text_put(json, "null", error);
    if (span.field->layout == LAYOUT_BYTES)
        return put_text(json, &span, error);
    if (span.field->layout == LAYOUT_NUMBER) {
        AUTO(value) struct value number = {0};
        return span_read_numbers(&span, span.field->dtype, &number, error)
                   ?: json_text_put_number(json, &number, error);
    }
    return (has_items(span.field) ? put_list : put_struct)(json, &span, field, error);
}

int nested_read_json(const struct batch *batch, size_t field, uint64_t row, struct value *value,
                     struct error *error)
{
    struct fetch *fetch = batch->reader.fetch;
    fetch->excerpt = (struct excerpt){0};
    /* A wide struct needs many reads. They end, since each is kept and so is made only once. */
    fetch->rounds = 0;
    AUTO(json_text) struct json_text json = {0};
    int result = preload(batch, field, row, 1, error) ?: put_item(&json, batch, field, row, error);
    if (result == 0)
        json_text_finish(&json, value);
    return result;
}
