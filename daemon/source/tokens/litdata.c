/*
 * A chunk has a uint32 count of items, the uint32 offset of each item and of the end, and then the
 * items. With litdata's TokensLoader an item is a document's bare tokens, and only index.json gives
 * their type.
 */
#include "source/tokens/litdata.h"

#include <endian.h>
#include <inttypes.h>

#include "common/text.h"
#include "common/util.h"
#include "source/source.h"

#define INDEX_NAME "index.json"
#define CHUNK_PREFIX "chunk-"
#define MAX_INDEX_SIZE (256 * MIB)

/* The integer types, as litdata numbers them. */
static const struct {
    const char *format;
    enum dtype dtype;
} formats[] = {
    {"no_header_tensor:11", DTYPE_UINT8}, {"no_header_tensor:12", DTYPE_INT8},
    {"no_header_tensor:13", DTYPE_INT16}, {"no_header_tensor:14", DTYPE_INT16},
    {"no_header_tensor:15", DTYPE_INT32}, {"no_header_tensor:16", DTYPE_INT32},
    {"no_header_tensor:17", DTYPE_INT64}, {"no_header_tensor:18", DTYPE_INT64},
    {"no_header_tensor:19", DTYPE_BOOL},  {"no_header_tensor:20", DTYPE_UINT16},
    {"no_header_numpy:0", DTYPE_INT8},    {"no_header_numpy:1", DTYPE_INT16},
    {"no_header_numpy:2", DTYPE_INT32},   {"no_header_numpy:3", DTYPE_INT64},
    {"no_header_numpy:4", DTYPE_UINT8},   {"no_header_numpy:5", DTYPE_UINT16},
    {"no_header_numpy:6", DTYPE_UINT32},  {"no_header_numpy:7", DTYPE_UINT64},
    {"no_header_numpy:13", DTYPE_BOOL},
};

/* One folder's index.json. Starts zeroed. */
struct catalog {
    char *path;
    json_t *chunks;  /* NULL if the folder has no index of litdata's */
    json_t *by_name; /* the same entries, as an object */
    enum dtype dtype;
};

static void catalog_cleanup(struct catalog *catalog)
{
    free(catalog->path);
    json_decref(catalog->chunks);
    json_decref(catalog->by_name);
    *catalog = (struct catalog){0};
}

static bool is_set(const json_t *config, const char *key)
{
    const json_t *value = json_object_get(config, key);
    return value && !json_is_null(value);
}

static int parse_config(const json_t *config, enum dtype *dtype, struct error *error)
{
    if (is_set(config, "compression") || is_set(config, "encryption"))
        return fail(error, EINVAL,
                    "its litdata chunks are compressed or encrypted: write them without");
    const json_t *leaves = json_object_get(config, "data_format");
    const char *format = json_string_value(json_array_get(leaves, 0)) ?: "";
    /* Early versions do not name the loader. */
    const char *loader =
        json_string_value(json_object_get(config, "item_loader")) ?: "TokensLoader";
    bool is_tokens = json_array_size(leaves) == 1 && strcmp(loader, "TokensLoader") == 0;
    for (size_t i = 0; is_tokens && i < ARRAY_SIZE(formats); i++) {
        if (strcmp(format, formats[i].format) == 0) {
            *dtype = formats[i].dtype;
            return 0;
        }
    }
    return fail(error, EINVAL,
                "its litdata chunks are not bare tokens: write one array of integers for each "
                "document, with item_loader=TokensLoader()");
}

static const char *name_of(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "filename"));
}

static int parse_catalog(const struct source_file *file, struct catalog *catalog,
                         struct error *error)
{
    json_auto_t *root = NULL;
    if (source_file_read_json(file, MAX_INDEX_SIZE, &root, error) < 0)
        return error->code;
    json_t *chunks = json_object_get(root, "chunks"), *config = json_object_get(root, "config");
    if (!json_is_array(chunks) || !json_is_object(config))
        return 0;
    catalog->chunks = json_incref(chunks);
    if (!(catalog->by_name = json_object()))
        return fail_no_memory(error);
    for (size_t i = 0; i < json_array_size(chunks); i++) {
        json_t *entry = json_array_get(chunks, i);
        if (!name_of(entry))
            return fail(error, EBADMSG, "chunk %zu has no filename", i);
        if (json_object_set(catalog->by_name, name_of(entry), entry) < 0)
            return fail_no_memory(error);
    }
    return parse_config(config, &catalog->dtype, error);
}

/* Keeps the catalog if it is of that folder already, since an index lists thousands of chunks. */
static int load_catalog(struct store *store, const char *folder, size_t length,
                        struct catalog *catalog, struct error *error)
{
    AUTO_FREE char *path = text_format("%.*s/" INDEX_NAME, (int)length, folder);
    if (!path)
        return fail_no_memory(error);
    if (catalog->path && strcmp(catalog->path, path) == 0)
        return 0;
    catalog_cleanup(catalog);
    catalog->path = TAKE(path);
    int exists = path_exists(store, catalog->path, strlen(catalog->path), error);
    struct source_file file;
    if (exists <= 0 || source_file_find(store, catalog->path, &file, error) < 0)
        return exists ? error->code : 0;
    return parse_catalog(&file, catalog, error) < 0 ? error_prefix(error, "%s", catalog->path) : 0;
}

int litdata_list_folder(struct store *store, const char *path, struct strings *paths,
                        struct error *error)
{
    AUTO(catalog) struct catalog catalog = {0};
    if (load_catalog(store, path, strlen(path), &catalog, error) < 0)
        return error->code;
    for (size_t i = 0; i < json_array_size(catalog.chunks); i++) {
        const char *name = name_of(json_array_get(catalog.chunks, i));
        if (strings_add(paths, text_format("%s/%s", path, name)) < 0)
            return fail_no_memory(error);
    }
    return json_array_size(catalog.chunks) > 0;
}

int litdata_find_chunks(struct store *store, const struct strings *paths, struct token_file *files,
                        struct error *error)
{
    AUTO(catalog) struct catalog catalog = {0};
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i], *slash = strrchr(path, '/');
        if (!slash || strncmp(slash + 1, CHUNK_PREFIX, strlen(CHUNK_PREFIX)) != 0)
            continue;
        if (load_catalog(store, path, (size_t)(slash - path), &catalog, error) < 0)
            return error->code;
        const json_t *entry = json_object_get(catalog.by_name, slash + 1);
        if (!entry)
            continue;
        const json_t *tokens = json_object_get(entry, "dim");
        files[i].chunk = (struct litdata_chunk){
            .dtype = catalog.dtype,
            .documents = (uint64_t)json_integer_value(json_object_get(entry, "chunk_size")),
            .tokens = (uint64_t)json_integer_value(tokens),
        };
    }
    return 0;
}

/* Reads `count` words of the table, in which the first is the number of items. */
static int read_table(const struct token_file *file, uint64_t first, uint64_t count,
                      uint32_t *words, struct error *error)
{
    if (source_file_read(&file->file, words, count * sizeof(*words), first * sizeof(*words),
                         error) < 0)
        return error->code;
    for (uint64_t i = 0; i < count; i++)
        words[i] = le32toh(words[i]);
    return 0;
}

int litdata_describe(struct token_file *file, struct error *error)
{
    const struct litdata_chunk *chunk = &file->chunk;
    uint32_t head[2] = {0}, end = 0;
    if (read_table(file, 0, ARRAY_SIZE(head), head, error) < 0)
        return error->code;
    uint64_t items = head[0], offset = (items + 2) * sizeof(uint32_t);
    if (items == 0 || items != chunk->documents || head[1] != offset)
        return fail(error, EBADMSG,
                    "it does not start as a litdata chunk of the %" PRIu64 " items that " INDEX_NAME
                    " lists",
                    chunk->documents);
    if (read_table(file, items + 1, 1, &end, error) < 0)
        return error->code;
    if (end != file->file.size)
        return fail(error, EBADMSG,
                    "its litdata items end at byte %" PRIu32 ", but it has %" PRIu64 " bytes", end,
                    file->file.size);
    size_t width = dtype_size(chunk->dtype);
    /* litdata gives no count for a chunk whose first document is empty. */
    if ((end - offset) % width || (chunk->tokens && chunk->tokens != (end - offset) / width))
        return fail(error, EBADMSG,
                    "its items have %" PRIu64 " bytes, but " INDEX_NAME " lists %" PRIu64
                    " tokens of %s",
                    end - offset, chunk->tokens, dtype_text(chunk->dtype));
    file->dtype = chunk->dtype;
    file->offset = offset;
    file->tokens = (end - offset) / width;
    file->stores_documents = true;
    file->documents = items;
    return 0;
}

int litdata_list_starts(const struct token_file *file, uint64_t first, uint64_t count,
                        uint64_t *starts, struct error *error)
{
    AUTO_FREE uint32_t *offsets = calloc(count + 1, sizeof(*offsets));
    if (!offsets)
        return fail_no_memory(error);
    if (read_table(file, 1 + first, count + 1, offsets, error) < 0)
        return error_prefix(error, "%s", file->file.name);
    size_t width = dtype_size(file->dtype);
    for (uint64_t i = 0; i < count; i++) {
        if (offsets[i] < file->offset || offsets[i] > offsets[i + 1] ||
            offsets[i + 1] > file->file.size || (offsets[i] - file->offset) % width)
            return fail(error, EBADMSG,
                        "%s: its item %" PRIu64 " runs from byte %" PRIu32 " to %" PRIu32,
                        file->file.name, first + i, offsets[i], offsets[i + 1]);
        starts[i] = (offsets[i] - file->offset) / width;
    }
    return 0;
}
