#include "source/parquet/convert.h"

#include <inttypes.h>

#include "common/text.h"
#include "source/parquet/leaf.h"

/* A batch is written once it has this many bytes, which are counted after each step of rows. */
#define BATCH_SIZE (4 * MIB)
#define MAX_STEP 1024
#define MAX_STEP_WITH_PLACES 32 /* such rows may be slow to read, and yet add few bytes */

/* Rows that take this much of a file have values that stay in place. */
#define LIKELY_PLACED_ROW (16 * KIB)

struct converter {
    const struct conversion *conversion;
    struct parquet_file file;
    struct ipc_writer writer;
    struct ipc_array *arrays;
    struct leaf *leaves; /* `nodes` is NULL in those that are not chosen */
    size_t leaf_count;
    struct parquet_schema *schema; /* the file's */
    bool reads_pages;              /* some column is chosen */
    bool has_places;               /* some chosen column has them */
    uint64_t rows, batch_rows;
};

static void converter_cleanup(struct converter *converter)
{
    for (size_t i = 0; i < converter->leaf_count; i++)
        pages_cleanup(&converter->leaves[i].pages);
    for (size_t i = 0; converter->arrays && i < converter->schema->count; i++) {
        buffer_cleanup(&converter->arrays[i].validity);
        buffer_cleanup(&converter->arrays[i].offsets);
        buffer_cleanup(&converter->arrays[i].values);
    }
    free(converter->arrays);
    free(converter->leaves);
    ipc_writer_cleanup(&converter->writer);
    parquet_file_cleanup(&converter->file);
}

bool conversion_has_column(const struct conversion *conversion, const char *name)
{
    for (size_t i = 0; i < conversion->columns.count; i++) {
        if (strcmp(conversion->columns.items[i], name) == 0)
            return true;
    }
    return false;
}

/* The leaf whose bytes are the column's whole value, or `end` if there is none. */
static size_t find_bytes(const struct node *nodes, size_t column)
{
    size_t end = nodes[column].end, bytes = end;
    if (nodes[column].type == NODE_BINARY || nodes[column].type == NODE_STRING)
        return column;
    bool has_path = false;
    for (size_t i = column + 1; nodes[column].type == NODE_STRUCT && i < end; i = nodes[i].end) {
        has_path |= strcmp(nodes[i].name, "path") == 0;
        if (bytes == end && nodes[i].type == NODE_BINARY && strcmp(nodes[i].name, "bytes") == 0)
            bytes = i;
    }
    return has_path ? bytes : end;
}

/* Lists the column's leaves, and adds a column for places to the schema if it needs one. */
static int plan_column(struct converter *converter, size_t column, struct error *error)
{
    struct parquet_schema *schema = converter->schema;
    size_t end = schema->nodes[column].end, bytes = find_bytes(schema->nodes, column);
    size_t places = schema->count;
    if (bytes < end) {
        struct node node = {text_format(PLACES_PREFIX "%s", schema->nodes[column].name),
                            NODE_BINARY, .is_leaf = true, .physical = PHYSICAL_BYTES};
        if (parquet_schema_add(schema, node, error) < 0)
            return error->code;
        schema->leaves--; /* it has no column chunk */
    }
    for (size_t i = column, first = column; i < end; i++) {
        if (!schema->nodes[i].is_leaf)
            continue;
        converter->leaves[converter->leaf_count++] = (struct leaf){
            .column = column, .first = first, .self = i, .places = i == bytes ? places : 0};
        first = i + 1;
    }
    return 0;
}

static int plan(struct converter *converter, struct error *error)
{
    struct parquet_schema *schema = converter->schema;
    if (!(converter->leaves = calloc(schema->leaves, sizeof(*converter->leaves))))
        return fail_no_memory(error);
    for (size_t i = 0, stored = schema->count; i < stored; i = schema->nodes[i].end) {
        if (plan_column(converter, i, error) < 0)
            return error->code;
    }
    if (!(converter->arrays = calloc(schema->count + 1, sizeof(*converter->arrays))))
        return fail_no_memory(error);
    for (size_t i = 0; i < converter->leaf_count; i++) {
        struct leaf *leaf = &converter->leaves[i];
        AUTO_FREE char *name = text_escaped_name(schema->nodes[leaf->column].name);
        if (!name)
            return fail_no_memory(error);
        leaf->nodes = conversion_has_column(converter->conversion, name) ? schema->nodes : NULL;
        leaf->arrays = converter->arrays;
        converter->reads_pages |= leaf->nodes != NULL;
        converter->has_places |= leaf->nodes && leaf->places;
    }
    return 0;
}

static size_t batch_size(const struct converter *converter)
{
    size_t size = 0;
    for (size_t i = 0; i < converter->schema->count; i++) {
        const struct ipc_array *array = &converter->arrays[i];
        size += array->validity.size + array->offsets.size + array->values.size;
    }
    return size;
}

static int write_batch(struct converter *converter, struct error *error)
{
    const struct parquet_schema *schema = converter->schema;
    struct ipc_array *arrays = converter->arrays;
    for (size_t i = 0; i < schema->count; i++) {
        array_add_offset(schema->nodes, arrays, i);
        if (arrays[i].validity.failed || arrays[i].offsets.failed || arrays[i].values.failed)
            return fail_buffer(error);
    }
    for (size_t i = 0; i < schema->count; i = schema->nodes[i].end)
        arrays[i].length = converter->batch_rows; /* also of the columns that are not chosen */
    if (ipc_write_batch(&converter->writer, schema, arrays, converter->batch_rows, error) < 0)
        return error->code;
    for (struct ipc_array *array = arrays; array < arrays + schema->count; array++)
        array->length = array->nulls = array->validity.size = array->offsets.size =
            array->values.size = 0;
    converter->batch_rows = 0;
    return 0;
}

static int blame(const struct leaf *leaf, uint64_t row, struct error *error)
{
    /* A full cache is no fault of this row. */
    if (error->code == -ENOSPC)
        return error->code;
    return error_prefix(error, "row %" PRIu64 ": '%s'", row, leaf->nodes[leaf->column].name);
}

static int read_rows(struct converter *converter, uint64_t count, struct error *error)
{
    for (size_t i = 0; i < converter->leaf_count; i++) {
        struct leaf *leaf = &converter->leaves[i];
        for (uint64_t row = 0; leaf->nodes && row < count; row++) {
            if (leaf_read_row(leaf, error) < 0)
                return blame(leaf, converter->rows + row, error);
        }
    }
    converter->rows += count;
    converter->batch_rows += count;
    const struct ipc_writer *writer = &converter->writer;
    return source_advance(converter->conversion->request, count, error)
               ?: writer->sink(writer->context, NULL, 0, error);
}

static int open_chunks(struct converter *converter, struct row_group *group, struct error *error)
{
    for (size_t i = 0; i < converter->leaf_count; i++) {
        struct leaf *leaf = &converter->leaves[i];
        struct column_chunk chunk = parquet_next_chunk(group);
        if (leaf->nodes &&
            pages_open(&leaf->pages, &converter->file.reader, &leaf->nodes[leaf->self], chunk,
                       leaf->places ? &converter->writer : NULL, error) < 0)
            return blame(leaf, converter->rows, error);
    }
    return 0;
}

static int close_chunks(struct converter *converter, struct error *error)
{
    for (size_t i = 0; i < converter->leaf_count; i++) {
        struct leaf *leaf = &converter->leaves[i];
        if (leaf->nodes && !leaf->pages.has_ended) {
            error_format(error, -EBADMSG, "it has more rows than its row group");
            return blame(leaf, converter->rows, error);
        }
        pages_cleanup(&leaf->pages);
    }
    return 0;
}

static int convert_group(struct converter *converter, struct error *error)
{
    struct row_group group;
    if (parquet_next_group(&converter->file, &group, error) < 0 ||
        open_chunks(converter, &group, error) < 0)
        return error->code;
    while (group.rows > 0) {
        /* A step adds at most a quarter to the batch's rows, so long rows take short steps. */
        uint64_t step = MIN(MIN(1 + converter->batch_rows / 4, MAX_STEP), group.rows);
        step = converter->has_places ? MIN(step, MAX_STEP_WITH_PLACES) : step;
        step = converter->reads_pages ? step : group.rows;
        if (read_rows(converter, step, error) < 0 ||
            (batch_size(converter) >= BATCH_SIZE && write_batch(converter, error) < 0))
            return error->code;
        group.rows -= step;
    }
    return close_chunks(converter, error);
}

static int convert(const struct conversion *conversion, size_t number, decompress_sink sink,
                   void *sink_context, struct error *error)
{
    AUTO(converter)
    struct converter converter = {conversion, .writer = {sink, .context = sink_context}};
    converter.schema = &converter.file.schema;
    const struct source_file *source = &conversion->request->files[number];
    if (parquet_file_open(source, &converter.file, error) < 0 || plan(&converter, error) < 0 ||
        ipc_start(&converter.writer, error) < 0)
        return error->code;
    /* Until a value is left in place, it seems that the copy will have all that samples need. */
    converter.file.reader.request.is_read_once =
        !converter.has_places || source->size / MAX(converter.file.rows, 1) < LIKELY_PLACED_ROW;
    while (converter.file.groups.count > 0) {
        if (convert_group(&converter, error) < 0)
            return error->code;
    }
    /* A damaged list of row groups would silently lose rows. Some writers leave the total at 0. */
    if (converter.file.rows && converter.file.rows != converter.rows)
        return fail(error, EBADMSG,
                    "its footer counts %" PRIu64 " rows, but its row groups have %" PRIu64,
                    converter.file.rows, converter.rows);
    if (converter.batch_rows && write_batch(&converter, error) < 0)
        return error->code;
    return ipc_finish(&converter.writer, converter.schema, error);
}

int convert_file(const void *context, size_t number, decompress_sink sink, void *sink_context,
                 struct error *error)
{
    const struct conversion *conversion = context;
    while (sem_wait(conversion->turns) < 0 && errno == EINTR)
        continue;
    int result = convert(conversion, number, sink, sink_context, error);
    sem_post(conversion->turns);
    return result;
}
