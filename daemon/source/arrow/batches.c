#include "source/arrow/batches.h"

#include <inttypes.h>

#include "common/util.h"
#include "source/arrow/message.h"

/* So that no sum of rows, and no count of bytes, can overflow. */
#define MAX_LENGTH (UINT64_C(1) << 40)

/* Slots from Message.fbs. */
enum {
    BATCH_ROWS,
    BATCH_NODES,
    BATCH_BUFFERS,
    BATCH_COMPRESSION,
    BATCH_VIEW_BUFFERS
};
enum {
    COMPRESSION_CODEC,
    COMPRESSION_METHOD
};
enum {
    DICTIONARY_ID,
    DICTIONARY_BATCH,
    DICTIONARY_IS_DELTA
};

struct dictionary {
    bool exists;
    uint64_t record, keys;
};

struct scan {
    const struct source_request *request;
    const struct arrow_schema *schema;
    struct arrow_file *file;
    struct index_part *part;
    struct dictionary *dictionaries; /* the latest for each field */
    uint64_t rows;
    uint64_t listed_end; /* of the last message that the footer lists */
    bool unfinished, compressed;
};

/* Goes through the lists of one batch. Needs cursor_cleanup(). */
struct cursor {
    const struct arrow_message *message;
    struct flat_vector nodes, buffers, views;
    uint64_t node, buffer, view;
    struct extent *viewed; /* the buffers so far that views point into */
    size_t viewed_count, viewed_capacity;
};

static void cursor_cleanup(struct cursor *cursor)
{
    free(cursor->viewed);
}

static struct cursor start_cursor(const struct arrow_message *message, struct flat_table batch)
{
    return (struct cursor){
        .message = message,
        .nodes = flat_vector(batch, BATCH_NODES, 16),
        .buffers = flat_vector(batch, BATCH_BUFFERS, 16),
        .views = flat_vector(batch, BATCH_VIEW_BUFFERS, 8),
    };
}

static int fail_mismatch(struct error *error)
{
    return fail(error, EBADMSG, "a batch does not match the schema");
}

static int finish_cursor(const struct cursor *cursor, struct error *error)
{
    bool all_used = cursor->node == cursor->nodes.count && cursor->buffer == cursor->buffers.count;
    return all_used && !cursor->message->metadata.damaged ? 0 : fail_mismatch(error);
}

static int take_buffer(struct cursor *cursor, const char *name, struct extent *buffer,
                       struct error *error)
{
    if (cursor->buffer == cursor->buffers.count)
        return fail_mismatch(error);
    uint64_t body = cursor->message->body, body_size = cursor->message->end - body;
    uint64_t offset = flat_item_word(cursor->buffers, cursor->buffer, 0),
             size = flat_item_word(cursor->buffers, cursor->buffer++, 1);
    if (size && (offset > body_size || size > body_size - offset))
        return fail(error, EBADMSG, "a buffer of '%s' lies outside its batch", name);
    *buffer = (struct extent){body + offset, size};
    return 0;
}

static int take_viewed(struct cursor *cursor, const char *name, struct batch_array *array,
                       struct error *error)
{
    uint64_t count = flat_item_word(cursor->views, cursor->view++, 0);
    array->first_viewed = (uint32_t)cursor->viewed_count;
    for (; array->viewed_count < count; array->viewed_count++) {
        if (array_reserve(&cursor->viewed, &cursor->viewed_capacity, cursor->viewed_count + 1,
                          sizeof(*cursor->viewed)) < 0)
            return fail_no_memory(error);
        if (take_buffer(cursor, name, &cursor->viewed[cursor->viewed_count++], error) < 0)
            return error->code;
    }
    return 0;
}

/* With `has_keys`, the array holds keys into the field's dictionary, and not its values. */
static int take_array(struct cursor *cursor, const struct arrow_field *field, bool has_keys,
                      struct batch_array *array, struct error *error)
{
    array->length = flat_item_word(cursor->nodes, cursor->node, 0);
    array->nulls = flat_item_word(cursor->nodes, cursor->node++, 1);
    if (array->length > MAX_LENGTH)
        return fail_mismatch(error);
    unsigned buffers =
        has_keys ? 2 : field->buffers + (field->had_validity && cursor->message->is_version_4);
    for (unsigned i = 0; i < buffers; i++) {
        if (take_buffer(cursor, field->name, &array->buffers[i], error) < 0)
            return error->code;
    }
    return field->is_view && !has_keys ? take_viewed(cursor, field->name, array, error) : 0;
}

static int end_record(struct scan *scan, const struct cursor *cursor, struct error *error)
{
    size_t size = cursor->viewed_count * sizeof(*cursor->viewed);
    if (size && index_put(scan->part, cursor->viewed, size, error) < 0)
        return error->code;
    return index_end_record(scan->part, error);
}

static int put_head(struct scan *scan, struct flat_table batch, struct batch_head head,
                    struct error *error)
{
    struct flat_table compression = flat_table(batch, BATCH_COMPRESSION);
    head.first_row = scan->rows;
    if (compression.at)
        head.codec = CODEC_LZ4 + (uint32_t)flat_number(compression, COMPRESSION_CODEC, 1);
    scan->compressed |= head.codec != CODEC_NONE;
    if (head.codec > CODEC_ZSTD || flat_number(compression, COMPRESSION_METHOD, 1) != 0)
        return fail(error, EINVAL, "a batch is compressed with neither LZ4 nor zstd");
    return index_put(scan->part, &head, sizeof(head), error);
}

static int add_batch(struct scan *scan, const struct arrow_message *message, struct error *error)
{
    uint64_t rows = flat_number(message->header, BATCH_ROWS, 8);
    AUTO(cursor) struct cursor cursor = start_cursor(message, message->header);
    struct batch_head head = {.arrays = (uint32_t)scan->schema->count};
    if (put_head(scan, message->header, head, error) < 0)
        return error->code;
    for (size_t i = 0, next_column = 0; i < scan->schema->count; i++) {
        const struct arrow_field *field = &scan->schema->fields[i];
        struct batch_array array = {0};
        if (scan->dictionaries[i].exists)
            array.dictionary = scan->part->count - scan->dictionaries[i].record;
        if (take_array(&cursor, field, field->key_dtype != 0, &array, error) < 0 ||
            index_put(scan->part, &array, sizeof(array), error) < 0)
            return error->code;
        if (i == next_column && array.length != rows)
            return fail(error, EBADMSG, "a batch of %" PRIu64 " rows has %" PRIu64 " of '%s'", rows,
                        array.length, field->name);
        next_column = i == next_column ? field->end : next_column;
    }
    if (finish_cursor(&cursor, error) < 0)
        return error->code;
    if (scan->rows + rows > MAX_LENGTH)
        return fail(error, EBADMSG, "the file claims over %" PRIu64 " rows", MAX_LENGTH);
    scan->rows += rows;
    return end_record(scan, &cursor, error);
}

static int add_dictionary(struct scan *scan, const struct arrow_message *message, size_t number,
                          struct error *error)
{
    const struct arrow_field *field = &scan->schema->fields[number];
    struct dictionary *latest = &scan->dictionaries[number];
    struct flat_table batch = flat_table(message->header, DICTIONARY_BATCH);
    AUTO(cursor) struct cursor cursor = start_cursor(message, batch);
    struct batch_head head = {.arrays = 1};
    struct batch_array array = {0};
    if (flat_number(message->header, DICTIONARY_IS_DELTA, 1)) {
        if (!latest->exists)
            return fail(error, EBADMSG, "'%s' adds to a dictionary that is missing", field->name);
        head.first_key = latest->keys;
        head.earlier = scan->part->count - latest->record;
    } else if (latest->exists && scan->file->footer.size) {
        return fail(error, EBADMSG, "'%s' has two dictionaries", field->name);
    }
    if (take_array(&cursor, field, false, &array, error) < 0 || finish_cursor(&cursor, error) < 0 ||
        put_head(scan, batch, head, error) < 0 ||
        index_put(scan->part, &array, sizeof(array), error) < 0)
        return error->code;
    *latest = (struct dictionary){true, scan->part->count, head.first_key + array.length};
    return end_record(scan, &cursor, error);
}

static int add_message(struct scan *scan, const struct arrow_message *message, struct error *error)
{
    if (source_advance(scan->request, 1, error) < 0)
        return error->code;
    if (message->kind == MESSAGE_BATCH)
        return add_batch(scan, message, error);
    if (message->kind != MESSAGE_DICTIONARY)
        return fail(error, EBADMSG, "a second schema stands where a batch should");
    uint64_t id = flat_number(message->header, DICTIONARY_ID, 8);
    bool expected = false;
    for (size_t i = 0; i < scan->schema->count; i++) {
        const struct arrow_field *field = &scan->schema->fields[i];
        if (!field->key_dtype)
            continue;
        /* An unsupported dictionary may have other dictionaries inside it. */
        expected |= field->dictionary_id == id || field->layout != LAYOUT_BYTES;
        if (field->dictionary_id == id && field->layout == LAYOUT_BYTES &&
            add_dictionary(scan, message, i, error) < 0)
            return error->code;
    }
    return expected ? 0 : fail(error, EBADMSG, "a dictionary belongs to no column");
}

static int scan_stream(struct scan *scan, struct error *error)
{
    for (uint64_t offset = scan->file->first_message; offset < scan->file->size;) {
        AUTO(arrow_message) struct arrow_message message = {0};
        if (arrow_message_read(scan->file, offset, &message, error) < 0)
            return error->code;
        offset = message.end;
        if (message.kind == MESSAGE_END && offset < scan->file->size)
            return fail(error, EBADMSG, "the stream ends at byte %" PRIu64 ", before the file does",
                        offset);
        if (message.kind == MESSAGE_END)
            return 0;
        if (add_message(scan, &message, error) < 0)
            return error->code;
    }
    scan->unfinished = true;
    return 0;
}

static int scan_blocks(struct scan *scan, enum message_kind kind, struct error *error)
{
    struct flat_vector blocks = arrow_file_blocks(scan->file, kind);
    bool sound = !scan->file->footer.damaged;
    for (uint64_t i = 0; sound && i < blocks.count; i++) {
        AUTO(arrow_message) struct arrow_message message = {0};
        if (arrow_message_read(scan->file, flat_item_word(blocks, i, 0), &message, error) < 0)
            return error->code;
        sound = message.kind == kind;
        scan->listed_end = MAX(scan->listed_end, message.end);
        if (sound && add_message(scan, &message, error) < 0)
            return error->code;
    }
    return sound ? 0 : fail(error, EBADMSG, "the footer is damaged");
}

/* A damaged count in the footer would silently lose rows. */
static bool has_unlisted_batch(const struct scan *scan)
{
    struct error ignored; /* what follows the last batch need not be a message */
    for (uint64_t offset = MAX(scan->listed_end, ARROW_FILE_PREAMBLE);;) {
        AUTO(arrow_message) struct arrow_message message = {0};
        if (arrow_message_read(scan->file, offset, &message, &ignored) < 0)
            return false;
        if (message.kind == MESSAGE_BATCH || message.kind == MESSAGE_END)
            return message.kind == MESSAGE_BATCH;
        offset = message.end;
    }
}

static int scan_file(struct scan *scan, struct error *error)
{
    if (!scan->file->footer.size)
        return scan_stream(scan, error);
    if (scan_blocks(scan, MESSAGE_DICTIONARY, error) < 0 ||
        scan_blocks(scan, MESSAGE_BATCH, error) < 0)
        return error->code;
    return has_unlisted_batch(scan) ? fail(error, EBADMSG, "the footer leaves out a batch") : 0;
}

int batches_index(const struct source_request *request, size_t number,
                  const struct arrow_schema *expected, bool compare_features,
                  struct index_part *part, struct error *error)
{
    AUTO(arrow_file) struct arrow_file file = {0};
    AUTO(arrow_schema) struct arrow_schema schema = {0};
    if (arrow_file_open(&request->files[number], &file, &schema, error) < 0 ||
        arrow_schema_compare(&schema, expected, error) < 0 ||
        (compare_features &&
         arrow_schema_compare_features(&schema, schema.features, expected->features, error) < 0))
        return error->code;
    AUTO_FREE struct dictionary *dictionaries = calloc(schema.count, sizeof(*dictionaries));
    if (!dictionaries)
        return fail_no_memory(error);
    struct scan scan = {request, &schema, &file, part, .dictionaries = dictionaries};
    if (scan_file(&scan, error) < 0)
        return error_prefix(error, "row %" PRIu64, scan.rows);
    if (json_object_set_new(part->meta, "rows", json_integer((json_int_t)scan.rows)) < 0 ||
        json_object_set_new(part->meta, "compressed", json_boolean(scan.compressed)) < 0 ||
        json_object_set_new(part->meta, "unfinished", json_boolean(scan.unfinished)) < 0)
        return fail_no_memory(error);
    return 0;
}
