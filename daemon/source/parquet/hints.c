#include "source/parquet/hints.h"

#include "common/cleanup.h"
#include "source/arrow/tensor.h"
#include "source/parquet/ipc.h"

#include "source/arrow/flatbuffer.h"

/* Ids from parquet.thrift. */
enum {
    FILE_KEY_VALUES = 5
};
enum {
    PAIR_KEY = 1,
    PAIR_VALUE
};

/* Stops at the padding. */
static void decode_base64(struct cursor text, struct buffer *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0;
    for (unsigned count = 0; text.at < text.end; text.at++) {
        const char *digit = memchr(digits, *text.at, sizeof(digits) - 1);
        if (!digit)
            return;
        bits = (bits & 0xff) << 6 | (uint32_t)(digit - digits);
        count += 6;
        if (count >= 8) {
            count -= 8;
            buffer_add(out, &(uint8_t){(uint8_t)(bits >> count)}, 1);
        }
    }
}

/* Sets `*copy` unless it is set or `text` is NULL. */
static int keep_text(const char *text, char **copy, struct error *error)
{
    return text && !*copy && !(*copy = strdup(text)) ? fail_no_memory(error) : 0;
}

static int apply_to_node(struct flat_table field, struct node *node, struct error *error)
{
    uint64_t type = flat_number(field, IPC_FIELD_TYPE_ID, 1);
    struct flat_table details = flat_table(field, IPC_FIELD_TYPE);
    if (type == NODE_DURATION && node->type == NODE_INT && node->width == sizeof(int64_t)) {
        node->type = NODE_DURATION;
        node->parameters[0] = (uint32_t)flat_number(details, 0, 2);
    }
    /* Lists of lists or of structs stay variable, which changes none of their values. */
    if (type != NODE_FIXED_LIST || node->type != NODE_LIST || !node[1].is_leaf)
        return 0;
    node->type = NODE_FIXED_LIST;
    node->parameters[0] = (uint32_t)flat_number(details, 0, 4);
    if (strcmp(flat_look_up(field, IPC_FIELD_METADATA, IPC_EXTENSION_NAME) ?: "",
               TENSOR_EXTENSION) != 0)
        return 0;
    return keep_text(flat_look_up(field, IPC_FIELD_METADATA, IPC_EXTENSION_METADATA), &node->tensor,
                     error);
}

/* `fields` describe the siblings from node `first` to node `end`, unless their counts differ. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by NODE_MAX_DEPTH
static int apply_to_siblings(struct flat_vector fields, struct node *nodes, size_t first,
                             size_t end, struct error *error)
{
    uint64_t count = 0;
    for (size_t i = first; i < end; i = nodes[i].end)
        count++;
    for (size_t i = first, item = 0; count == fields.count && i < end; i = nodes[i].end) {
        struct flat_table field = flat_item_table(fields, item++);
        if (apply_to_node(field, &nodes[i], error) < 0 ||
            apply_to_siblings(flat_vector(field, IPC_FIELD_CHILDREN, FLAT_TABLE_ITEM), nodes, i + 1,
                              nodes[i].end, error) < 0)
            return error->code;
    }
    return 0;
}

/* `text` is an IPC message in base64. */
static int apply_arrow_schema(struct cursor text, struct parquet_schema *schema,
                              struct error *error)
{
    AUTO(buffer) struct buffer bytes = {0};
    decode_base64(text, &bytes);
    if (bytes.failed)
        return fail_no_memory(error);
    struct cursor framed = cursor_over(bytes.bytes, bytes.size);
    if (cursor_number(&framed, 4) == IPC_CONTINUATION)
        cursor_take(&framed, 4);
    struct flatbuffer message = {.bytes = framed.at, .size = cursor_left(&framed)};
    struct flat_table table = flat_table(flat_root(&message), IPC_MESSAGE_HEADER);
    if (apply_to_siblings(flat_vector(table, IPC_SCHEMA_FIELDS, FLAT_TABLE_ITEM), schema->nodes, 0,
                          schema->count, error) < 0 ||
        keep_text(flat_look_up(table, IPC_SCHEMA_METADATA, "huggingface"), &schema->features,
                  error) < 0)
        return error->code;
    return message.damaged ? fail(error, EBADMSG, "its Arrow schema is damaged") : 0;
}

int hints_apply(const struct thrift_struct *metadata, struct parquet_schema *schema,
                struct error *error)
{
    struct thrift_list pairs = thrift_list(metadata, FILE_KEY_VALUES);
    for (uint64_t i = 0; i < pairs.count; i++) {
        struct thrift_struct pair = thrift_read(&pairs.items);
        struct cursor key = thrift_bytes(&pair, PAIR_KEY), value = thrift_bytes(&pair, PAIR_VALUE);
        if (cursor_equals(key, "huggingface") && !schema->features &&
            !(schema->features = cursor_text(value)))
            return fail_no_memory(error);
        if (cursor_equals(key, "ARROW:schema") && apply_arrow_schema(value, schema, error) < 0)
            return error->code;
    }
    return 0;
}
