/*
 * MosaicML MDS. A shard is a count, an offset for each sample and for the end, and the samples. A
 * sample is the lengths of its variable columns, and then every column.
 *
 * A sample's record is its offset and size.
 */
#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "common/util.h"
#include "source/formats.h"
#include "source/mds/catalog.h"
#include "source/source.h"
#include "source/unpack.h"

#define WORD sizeof(uint32_t)

/* Up to here, one read of everything beats one for the lengths and one for the columns. */
#define MAX_WHOLE_READ (32 * KIB)

struct mds {
    struct source source;
    struct mds_catalog catalog;
    struct unpacked *unpacked;
    struct index *index;
    struct column *columns;
    size_t columns_capacity;
};

static int put_offsets(const uint8_t *offsets, uint64_t samples, uint64_t file_size,
                       struct index_part *part, struct error *error)
{
    uint64_t start = mds_u32(offsets);
    if (start < (samples + 2) * WORD)
        return fail(error, EBADMSG, "sample 0 starts inside the table of offsets");
    for (uint64_t row = 0; row < samples; row++) {
        uint64_t end = mds_u32(offsets + (row + 1) * WORD);
        if (end < start || end > file_size)
            return fail(error, EBADMSG,
                        "sample %" PRIu64 ": its offsets run from %" PRIu64 " to %" PRIu64
                        " in a file of %" PRIu64 " bytes%s",
                        row, start, end, file_size,
                        file_size > UINT32_MAX ? ": they wrap in shards over 4 GiB" : "");
        if (index_put_number(part, start, error) < 0 ||
            index_put_number(part, end - start, error) < 0 || index_end_record(part, error) < 0)
            return error->code;
        start = end;
    }
    if (start != file_size)
        return fail(error, EBADMSG, "its offsets end at byte %" PRIu64 " of %" PRIu64, start,
                    file_size);
    return 0;
}

static int read_offsets(const struct mds_shard *shard, const struct source_file *file,
                        struct index_part *part, struct error *error)
{
    uint64_t size = (shard->samples + 2) * WORD;
    if (size > file->size)
        return fail(error, EBADMSG,
                    "it is cut short: %" PRIu64 " bytes cannot hold %" PRIu64 " samples",
                    file->size, shard->samples);
    AUTO_FREE uint8_t *table = malloc(size);
    if (!table)
        return fail_no_memory(error);
    if (source_file_read(file, table, size, 0, error) < 0)
        return error->code;
    if (mds_u32(table) != shard->samples)
        return fail(error, EBADMSG,
                    "it has %" PRIu32 " samples, but " MDS_INDEX_NAME " says %" PRIu64,
                    mds_u32(table), shard->samples);
    if (put_offsets(table + WORD, shard->samples, file->size, part, error) < 0)
        return file->size < shard->plain_size ? error_prefix(error, "it is cut short")
                                              : error->code;
    if (file->size != shard->plain_size)
        return fail(error, EBADMSG,
                    "it has %" PRIu64 " bytes, but " MDS_INDEX_NAME " says %" PRIu64, file->size,
                    shard->plain_size);
    return 0;
}

static int index_shard(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct mds *dataset = context;
    const struct mds_shard *shard = &dataset->catalog.shards[number];
    const struct source_file *file = &unpacked_files(dataset->unpacked)[number];
    if (shard->is_compressed && file->name == shard->file.name)
        return fail(error, EBADMSG, "%s: it does not start as zstd, gz or bz2 data does",
                    file->name);
    if (read_offsets(shard, file, part, error) == 0)
        return 0;
    return error_prefix(error, "%s", shard->file.name);
}

static int unpack_shards(struct mds *dataset, const struct source_request *request,
                         struct error *error)
{
    size_t count = dataset->catalog.count;
    AUTO_FREE struct source_file *files = calloc(count + 1, sizeof(*files));
    AUTO_FREE bool *compressed = calloc(count + 1, sizeof(*compressed));
    if (!files || !compressed)
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        files[i] = dataset->catalog.shards[i].file;
        compressed[i] = dataset->catalog.shards[i].is_compressed;
    }
    return unpack_files(request, files, compressed, count, &dataset->unpacked, error);
}

static int add_column(struct mds *dataset, const struct column *column, struct error *error)
{
    size_t *count = &dataset->source.column_count;
    for (size_t i = 0; i < *count; i++) {
        struct column *known = &dataset->columns[i];
        if (strcmp(known->name, column->name) != 0)
            continue;
        known->refusal = known->refusal ?: column->refusal;
        if (!known->refusal && known->kind != column->kind)
            known->refusal = "its type differs from shard to shard";
        return 0;
    }
    if (array_reserve(&dataset->columns, &dataset->columns_capacity, *count + 1, sizeof(*column)) <
        0)
        return fail_no_memory(error);
    dataset->columns[(*count)++] = *column;
    dataset->source.columns = dataset->columns;
    return 0;
}

static int list_columns(struct mds *dataset, struct error *error)
{
    const struct mds_layout *layout;
    SLIST_FOREACH (layout, &dataset->catalog.layouts, link) {
        for (size_t i = 0; i < layout->count; i++) {
            if (add_column(dataset, &layout->columns[i].column, error) < 0)
                return error->code;
        }
    }
    return 0;
}

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return file->is_folder
               ? mds_is_in_folder(file, error)
               : strcmp(source_file_base_name(file), MDS_INDEX_NAME) == 0 ||
                     has_extension(file->name, ".mds") ||
                     (is_compressed(head) && strstr(source_file_base_name(file), ".mds."));
}

static int read_catalog(struct mds *dataset, const struct source_request *request,
                        struct error *error)
{
    for (size_t i = 0; i < request->file_count; i++) {
        const struct source_file *file = &request->files[i];
        if (!file->is_folder && strcmp(source_file_base_name(file), MDS_INDEX_NAME) != 0)
            return fail(error, EINVAL, "%s: for MDS, give the folder that holds " MDS_INDEX_NAME,
                        file->name);
        if (mds_catalog_add(&dataset->catalog, request, file, &dataset->source, error) < 0)
            return error->code;
    }
    return list_columns(dataset, error);
}

static int open_mds(const struct source_request *request, struct source *source,
                    struct error *error)
{
    struct mds *dataset = CONTAINER_OF(source, struct mds, source);
    if (source_refuse_options(request, error) < 0 || read_catalog(dataset, request, error) < 0 ||
        unpack_shards(dataset, request, error) < 0)
        return error->code;
    struct index_recipe recipe = {"mds-1", dataset->catalog.version, dataset->catalog.count,
                                  .build = index_shard, .context = dataset};
    if (index_open(request, &recipe, &source->warnings, &dataset->index, error) < 0)
        return error->code;
    source->samples = index_count(dataset->index);
    return 0;
}

static void free_mds(struct source *source)
{
    struct mds *dataset = CONTAINER_OF(source, struct mds, source);
    index_free(dataset->index);
    unpacked_free(dataset->unpacked);
    mds_catalog_cleanup(&dataset->catalog);
    free(dataset->columns);
    free(dataset);
}

/* Narrows `range` from a sample to one of its columns. */
static int locate(const struct mds_layout *layout, const struct mds_column *wanted,
                  struct fetch *fetch, struct range *range, struct error *error)
{
    uint64_t size = range->length, used = layout->variable_count * WORD;
    if (used > size)
        return fail(error, EBADMSG, "its %" PRIu64 " bytes cannot hold its columns' lengths", size);
    const uint8_t *lengths = NULL;
    int result = used ? fetch_bytes(fetch, &range->file, range->offset,
                                    size <= MAX_WHOLE_READ ? size : used, &lengths, error)
                      : 0;
    if (result < 0)
        return result;
    for (size_t i = 0, variable = 0; i < layout->count; i++) {
        uint64_t length = layout->columns[i].size;
        if (lengths && length == MDS_VARIABLE)
            length = mds_u32(lengths + WORD * variable++);
        if (&layout->columns[i] == wanted) {
            range->offset += used;
            range->length = length;
        }
        used += length;
    }
    if (used != size)
        return fail(error, EBADMSG, "its columns add up to %" PRIu64 " bytes, but it has %" PRIu64,
                    used, size);
    return 0;
}

static int get(const struct source *source, uint64_t id, const char *name, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct mds *dataset = CONTAINER_OF(source, struct mds, source);
    struct index_record record = index_record(dataset->index, id);
    const struct mds_layout *layout = dataset->catalog.shards[record.part].layout;
    const struct mds_column *column = layout->columns, *end = column + layout->count;
    while (column < end && strcmp(column->column.name, name) != 0)
        column++;
    if (column == end)
        return -ENOENT;
    struct range range = {.file = unpacked_files(dataset->unpacked)[record.part]};
    range.offset = index_take_number(&record.bytes);
    range.length = index_take_number(&record.bytes);
    int result = locate(layout, column, fetch, &range, error);
    if (result == 0 && range.length > 0 && column->encoding.form == MDS_AS_IS)
        return fetch_value(fetch, &range.file, range.offset, range.length, value, error);
    const uint8_t *bytes = (const uint8_t *)"";
    if (result == 0 && range.length > 0)
        result = fetch_bytes(fetch, &range.file, range.offset, range.length, &bytes, error);
    return result < 0 ? result : mds_decode(&column->encoding, bytes, range.length, value, error);
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct mds *dataset = CONTAINER_OF(source, struct mds, source);
    struct index_record record = index_record(dataset->index, id);
    const struct mds_shard *shard = &dataset->catalog.shards[record.part];
    source_file_path(&shard->file, name->path);
    snprintf(name->label, sizeof(name->label), "sample %" PRIu64, record.row);
    for (size_t i = 0; i < shard->layout->count; i++)
        text_add_to_list(name->fields, sizeof(name->fields), "'%s'",
                         shard->layout->columns[i].column.name);
}

const struct source_format mds_format = {
    .name = "MDS",
    .size = sizeof(struct mds),
    .recognises = recognises,
    .open = open_mds,
    .free = free_mds,
    .get = get,
    .describe = describe,
};
