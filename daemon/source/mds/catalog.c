#include "source/mds/catalog.h"

#include <inttypes.h>

#include "common/text.h"
#include "common/util.h"
#include "source/source.h"

#define MAX_COLUMNS 4096

int mds_is_in_folder(const struct source_file *folder, struct error *error)
{
    int found = folder_has(folder, MDS_INDEX_NAME, error);
    if (found <= 0)
        return found;
    AUTO_FREE char *path = text_format("%s/" MDS_INDEX_NAME, folder->name);
    if (!path)
        return fail_no_memory(error);
    struct source_file file;
    if (source_file_find(folder->store, path, &file, error) < 0)
        return error->code;
    char head[SOURCE_HEAD_SIZE] = "";
    if (source_file_read(&file, head, MIN(sizeof(head) - 1, file.size), 0, error) < 0)
        return error_prefix(error, "%s", path);
    return strstr(head, "\"shards\"") != NULL;
}

static int fill_layout(struct mds_layout *layout, struct error *error)
{
    const json_t *names = json_array_get(layout->declaration, 0),
                 *encodings = json_array_get(layout->declaration, 1),
                 *sizes = json_array_get(layout->declaration, 2);
    for (size_t i = 0; i < layout->count; i++) {
        const char *name = json_string_value(json_array_get(names, i)),
                   *encoding = json_string_value(json_array_get(encodings, i));
        const json_t *size = json_array_get(sizes, i);
        json_int_t bytes = json_is_integer(size) ? json_integer_value(size) : -1;
        if (!name || !encoding || (!json_is_null(size) && (bytes < 0 || bytes > UINT32_MAX)))
            return fail(error, EBADMSG, "column %zu lacks a name, an encoding or a size", i);
        struct mds_column *column = &layout->columns[i];
        column->column = mds_parse_encoding(encoding, &column->encoding);
        column->column.name = name;
        column->size = bytes > 0 ? (uint64_t)bytes : MDS_VARIABLE;
        layout->variable_count += column->size == MDS_VARIABLE;
    }
    return 0;
}

static int find_layout(struct mds_catalog *catalog, json_t *entry, struct mds_shard *shard,
                       struct error *error)
{
    json_t *names = json_object_get(entry, "column_names");
    json_auto_t *declaration = json_pack("[OOO]", names, json_object_get(entry, "column_encodings"),
                                         json_object_get(entry, "column_sizes"));
    size_t count = json_array_size(names);
    if (!declaration || count == 0 || count > MAX_COLUMNS)
        return fail(error, EBADMSG, "it does not declare 1 to %d columns", MAX_COLUMNS);
    struct mds_layout *layout;
    SLIST_FOREACH (layout, &catalog->layouts, link) {
        if (json_equal(layout->declaration, declaration)) {
            shard->layout = layout;
            return 0;
        }
    }
    if (!(shard->layout = layout = calloc(1, sizeof(*layout) + count * sizeof(struct mds_column))))
        return fail_no_memory(error);
    layout->declaration = TAKE(declaration);
    layout->count = count;
    SLIST_INSERT_HEAD(&catalog->layouts, layout, link);
    return fill_layout(layout, error);
}

static int find_beside(struct mds_catalog *catalog, const struct source_file *index,
                       const char *name, struct source_file *file, struct error *error)
{
    int length = (int)(source_file_base_name(index) - index->name);
    char *path = text_format("%.*s%s", length, index->name, name);
    if (strings_add(&catalog->paths, path) < 0)
        return fail_no_memory(error);
    return source_file_find(index->store, path, file, error);
}

static int find_shard_file(struct mds_catalog *catalog, const struct source_file *index,
                           const json_t *entry, const char *plain_name, struct mds_shard *shard,
                           struct error *error)
{
    const char *codec = json_string_value(json_object_get(entry, "compression")),
               *packed_name = json_string_value(
                   json_object_get(json_object_get(entry, "zip_data"), "basename"));
    int result = find_beside(catalog, index, plain_name, &shard->file, error);
    if (result != -EINVAL || !packed_name)
        return result;
    if (codec && (strncmp(codec, "br", 2) == 0 || strcmp(codec, "snappy") == 0))
        return fail(error, EINVAL, "%s is compressed with %s: feedd unpacks zstd, gz and bz2",
                    packed_name, codec);
    shard->is_compressed = true;
    return find_beside(catalog, index, packed_name, &shard->file, error);
}

static int add_shard(struct mds_catalog *catalog, const struct source_file *index, json_t *entry,
                     struct source *source, struct error *error)
{
    const char *format, *name;
    json_int_t version, samples, size;
    json_error_t problem;
    if (json_unpack_ex(entry, &problem, 0, "{s:s, s:I, s:I, s:{s:s, s:I}}", "format", &format,
                       "version", &version, "samples", &samples, "raw_data", "basename", &name,
                       "bytes", &size) < 0)
        return fail(error, EBADMSG, "%s", problem.text);
    if (strcmp(format, "mds") != 0 || version != 2)
        return fail(error, EINVAL,
                    "it has format '%s' version %" JSON_INTEGER_FORMAT ", not 'mds' version 2",
                    format, version);
    if (samples < 0 || samples > UINT32_MAX || size < 0)
        return fail(error, EBADMSG, "its count of samples or of bytes is out of range");
    struct mds_shard shard = {.samples = (uint64_t)samples, .plain_size = (uint64_t)size};
    if (find_layout(catalog, entry, &shard, error) < 0 ||
        find_shard_file(catalog, index, entry, name, &shard, error) < 0)
        return error->code;
    if (array_reserve(&catalog->shards, &catalog->capacity, catalog->count + 1, sizeof(shard)) < 0)
        return fail_no_memory(error);
    catalog->shards[catalog->count++] = shard;
    catalog->version = hash_number(shard.file.version.key, catalog->version);
    /* Hash the unpacked size, so that unpacking a dataset by hand keeps its fingerprint. */
    source->names_hash = hash_text(name, source->names_hash);
    source->sizes_hash = hash_number(shard.plain_size, source->sizes_hash);
    source_add_file(source, &shard.file);
    return 0;
}

static int load_index(const struct source_file *index, json_t **root, struct error *error)
{
    if (source_file_read_json(index, GIB, root, error) < 0)
        return error->code;
    if (json_integer_value(json_object_get(*root, "version")) != 2 ||
        !json_is_array(json_object_get(*root, "shards")))
        return fail(error, EINVAL, "it is not an MDS index of version 2");
    return 0;
}

int mds_catalog_add(struct mds_catalog *catalog, const struct source_request *request,
                    const struct source_file *given, struct source *source, struct error *error)
{
    AUTO_FREE char *path =
        text_format("%s%s", given->name, given->is_folder ? "/" MDS_INDEX_NAME : "");
    if (!path)
        return fail_no_memory(error);
    struct source_file index;
    if (source_file_find(given->store, path, &index, error) < 0)
        return error->code;
    catalog->version = hash_number(index.version.key, catalog->version);
    source->full_version = hash_number(index.version.key, source->full_version);
    json_auto_t *root = NULL;
    if (load_index(&index, &root, error) < 0)
        return error_prefix(error, "%s", path);
    const json_t *shards = json_object_get(root, "shards");
    for (size_t i = 0; i < json_array_size(shards); i++) {
        if (source_advance(request, 1, error) < 0 ||
            add_shard(catalog, &index, json_array_get(shards, i), source, error) < 0)
            return error_prefix(error, "%s: shard %zu", path, i);
    }
    return 0;
}

void mds_catalog_cleanup(struct mds_catalog *catalog)
{
    for (struct mds_layout *layout; (layout = SLIST_FIRST(&catalog->layouts));) {
        SLIST_REMOVE_HEAD(&catalog->layouts, link);
        json_decref(layout->declaration);
        free(layout);
    }
    free(catalog->shards);
    strings_cleanup(&catalog->paths);
}
