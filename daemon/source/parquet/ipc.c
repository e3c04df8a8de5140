#include "source/parquet/ipc.h"

#include "common/cleanup.h"
#include "source/arrow/message.h"

#define MAGIC "ARROW1"
#define VERSION_5 4
#define ALIGNMENT 8

/* More slots, from Message.fbs and File.fbs. */
enum {
    BATCH_ROWS,
    BATCH_NODES,
    BATCH_BUFFERS
};
enum {
    FOOTER_VERSION = 0,
    FOOTER_SCHEMA = 1,
    FOOTER_BATCHES = 3,
};
enum {
    PAIR_KEY,
    PAIR_VALUE
};

/* Every table has room for this many members of 8 bytes, which keeps the writer simple. */
#define SLOTS 8
#define VTABLE_SIZE (4 + 2 * SLOTS)

/* FlatBuffers. A parent is written before what it links to, and positions are offsets in `out`. */

static void store(struct buffer *out, size_t at, uint64_t number, size_t size)
{
    if (!out->failed)
        memcpy(out->bytes + at, &number, size);
}

/* Adds zeros whose first four bytes end at an aligned position. */
static size_t add_room(struct buffer *out, size_t size)
{
    size_t at = align_up(out->size + 4, ALIGNMENT) - 4;
    buffer_add(out, NULL, at - out->size + size);
    return at;
}

static size_t add_table(struct buffer *out)
{
    size_t size = 4 + 8 * SLOTS, table = add_room(out, VTABLE_SIZE + 4 + size) + VTABLE_SIZE + 4;
    store(out, table - VTABLE_SIZE, VTABLE_SIZE | size << 16, 4);
    store(out, table, VTABLE_SIZE, 4);
    return table;
}

/* Marks a member as present, and returns its position. */
static size_t add_member(struct buffer *out, size_t table, size_t slot)
{
    store(out, table - VTABLE_SIZE + 4 + 2 * slot, 4 + 8 * slot, 2);
    return table + 4 + 8 * slot;
}

static void set_number(struct buffer *out, size_t table, size_t slot, uint64_t number)
{
    store(out, add_member(out, table, slot), number, 8);
}

static size_t link_to(struct buffer *out, size_t from, size_t target)
{
    store(out, from, target - from, 4);
    return target;
}

static size_t add_child(struct buffer *out, size_t table, size_t slot)
{
    return link_to(out, add_member(out, table, slot), add_table(out));
}

static size_t add_root(struct buffer *out)
{
    buffer_add(out, NULL, 4);
    return link_to(out, 0, add_table(out));
}

/* Returns the position of the first item. `items` may be NULL, for zeros. */
static size_t add_vector(struct buffer *out, size_t table, size_t slot, const void *items,
                         size_t count, size_t item_size)
{
    size_t at = link_to(out, add_member(out, table, slot), add_room(out, 4));
    store(out, at, count, 4);
    buffer_add(out, items, count * item_size);
    return at + 4;
}

static void add_string(struct buffer *out, size_t table, size_t slot, const char *text)
{
    add_vector(out, table, slot, text, strlen(text), 1);
    buffer_add(out, NULL, 1);
}

static void add_pair(struct buffer *out, size_t item, const char *key, const char *value)
{
    size_t pair = link_to(out, item, add_table(out));
    add_string(out, pair, PAIR_KEY, key);
    add_string(out, pair, PAIR_VALUE, value);
}

/* Adds the siblings from node `first` to node `end`. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by NODE_MAX_DEPTH
static void add_fields(struct buffer *out, size_t table, size_t slot, const struct node *nodes,
                       size_t first, size_t end)
{
    size_t count = 0;
    for (size_t i = first; i < end; i = nodes[i].end)
        count++;
    size_t item = add_vector(out, table, slot, NULL, count, FLAT_TABLE_ITEM);
    for (size_t i = first; i < end; i = nodes[i].end, item += FLAT_TABLE_ITEM) {
        size_t field = link_to(out, item, add_table(out));
        add_string(out, field, IPC_FIELD_NAME, nodes[i].name);
        set_number(out, field, IPC_FIELD_TYPE_ID, nodes[i].type);
        size_t type = add_child(out, field, IPC_FIELD_TYPE);
        set_number(out, type, 0, nodes[i].parameters[0]);
        if (nodes[i].type == NODE_INT || nodes[i].type == NODE_TIME)
            set_number(out, type, 1, nodes[i].parameters[1]);
        if (nodes[i].tensor) {
            size_t pairs = add_vector(out, field, IPC_FIELD_METADATA, NULL, 2, FLAT_TABLE_ITEM);
            add_pair(out, pairs, IPC_EXTENSION_NAME, TENSOR_EXTENSION);
            add_pair(out, pairs + FLAT_TABLE_ITEM, IPC_EXTENSION_METADATA, nodes[i].tensor);
        }
        add_fields(out, field, IPC_FIELD_CHILDREN, nodes, i + 1, nodes[i].end);
    }
}

int ipc_write(struct ipc_writer *writer, const void *bytes, size_t size, struct error *error)
{
    writer->size += size;
    return size ? writer->sink(writer->context, bytes, size, error) : 0;
}

static int write_padding(struct ipc_writer *writer, struct error *error)
{
    return ipc_write(writer, &(uint64_t){0}, align_up(writer->size, ALIGNMENT) - writer->size,
                     error);
}

int ipc_start(struct ipc_writer *writer, struct error *error)
{
    return ipc_write(writer, MAGIC, strlen(MAGIC), error) ?: write_padding(writer, error);
}

/* The buffers that Arrow expects for the node's type. Returns how many there are. */
static size_t list_buffers(const struct node *node, const struct ipc_array *array,
                           const struct buffer *buffers[3])
{
    static const struct buffer empty;
    size_t count = 0;
    if (node->type == NODE_NULL)
        return 0;
    buffers[count++] = array->nulls ? &array->validity : &empty;
    if (node_has_offsets(node))
        buffers[count++] = &array->offsets;
    if (node->is_leaf)
        buffers[count++] = &array->values;
    return count;
}

/* Returns the size of the batch's body. */
static uint64_t describe_batch(struct buffer *out, const struct parquet_schema *schema,
                               const struct ipc_array *arrays, uint64_t rows)
{
    AUTO(buffer) struct buffer nodes = {0};
    AUTO(buffer) struct buffer extents = {0};
    const size_t item_size = 2 * sizeof(uint64_t);
    uint64_t body_size = 0;
    for (size_t i = 0; i < schema->count; i++) {
        const struct buffer *buffers[3];
        size_t count = list_buffers(&schema->nodes[i], &arrays[i], buffers);
        buffer_add(&nodes, (uint64_t[]){arrays[i].length, arrays[i].nulls}, item_size);
        for (size_t j = 0; j < count; j++) {
            buffer_add(&extents, (uint64_t[]){body_size, buffers[j]->size}, item_size);
            body_size += align_up(buffers[j]->size, ALIGNMENT);
        }
    }
    size_t message = add_root(out), batch = add_child(out, message, IPC_MESSAGE_HEADER);
    set_number(out, message, IPC_MESSAGE_VERSION, VERSION_5);
    set_number(out, message, IPC_MESSAGE_KIND, MESSAGE_BATCH);
    set_number(out, message, IPC_MESSAGE_BODY_SIZE, body_size);
    set_number(out, batch, BATCH_ROWS, rows);
    add_vector(out, batch, BATCH_NODES, nodes.bytes, nodes.size / item_size, item_size);
    add_vector(out, batch, BATCH_BUFFERS, extents.bytes, extents.size / item_size, item_size);
    out->failed |= nodes.failed || extents.failed;
    return body_size;
}

int ipc_write_batch(struct ipc_writer *writer, const struct parquet_schema *schema,
                    const struct ipc_array *arrays, uint64_t rows, struct error *error)
{
    AUTO(buffer) struct buffer metadata = {0};
    uint64_t body_size = describe_batch(&metadata, schema, arrays, rows);
    const uint32_t prefix[] = {IPC_CONTINUATION, (uint32_t)metadata.size};
    const uint64_t block[] = {align_up(writer->size, ALIGNMENT), sizeof(prefix) + metadata.size,
                              body_size};
    buffer_add(&writer->blocks, block, sizeof(block));
    if (metadata.failed || writer->blocks.failed)
        return fail_no_memory(error);
    int result = write_padding(writer, error) ?: ipc_write(writer, prefix, sizeof(prefix), error)
                 ?: ipc_write(writer, metadata.bytes, metadata.size, error);
    for (size_t i = 0; result == 0 && i < schema->count; i++) {
        const struct buffer *buffers[3];
        size_t count = list_buffers(&schema->nodes[i], &arrays[i], buffers);
        for (size_t j = 0; result == 0 && j < count; j++)
            result = ipc_write(writer, buffers[j]->bytes, buffers[j]->size, error)
                         ?: write_padding(writer, error);
    }
    return result;
}

int ipc_finish(struct ipc_writer *writer, const struct parquet_schema *schema, struct error *error)
{
    AUTO(buffer) struct buffer out = {0};
    const size_t block_size = 3 * sizeof(uint64_t);
    size_t footer = add_root(&out), table = add_child(&out, footer, FOOTER_SCHEMA);
    set_number(&out, footer, FOOTER_VERSION, VERSION_5);
    add_vector(&out, footer, FOOTER_BATCHES, writer->blocks.bytes, writer->blocks.size / block_size,
               block_size);
    add_fields(&out, table, IPC_SCHEMA_FIELDS, schema->nodes, 0, schema->count);
    if (schema->features)
        add_pair(&out, add_vector(&out, table, IPC_SCHEMA_METADATA, NULL, 1, FLAT_TABLE_ITEM),
                 "huggingface", schema->features);
    buffer_add(&out, &(uint32_t){(uint32_t)out.size}, sizeof(uint32_t));
    buffer_add(&out, MAGIC, strlen(MAGIC));
    if (out.failed)
        return fail_no_memory(error);
    const uint32_t end_marker[] = {IPC_CONTINUATION, 0};
    return ipc_write(writer, end_marker, sizeof(end_marker), error)
               ?: ipc_write(writer, out.bytes, out.size, error);
}

void ipc_writer_cleanup(struct ipc_writer *writer)
{
    buffer_cleanup(&writer->blocks);
}
