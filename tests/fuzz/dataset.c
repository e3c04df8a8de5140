#include "tests/fuzz/dataset.h"

#include <stdio.h>

#include "base/parallel.h"
#include "common/util.h"
#include "source/open.h"
#include "source/unpack.h"
#include "store/posix.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./ "
#define MAX_FILES 12
#define MAX_COLUMNS 32
#define SAMPLES_AT_EACH_END UINT64_C(4)
#define MAX_READS 64
#define CACHE_SIZE (4 * MIB)

/* Stands in for the daemon's, so that an input always takes the same path, and starts no thread. */
int parallel_for(size_t count, parallel_task task, void *context, struct error *error)
{
    for (size_t number = 0; number < count; number++) {
        if (task(context, number, error) != 0)
            return error->code;
    }
    return 0;
}

/* True if one is compressed. */
static bool write_files(const uint8_t *data, size_t size, const char *first_name)
{
    const uint8_t *end = data + size;
    bool compressed = false;
    char name[64], path[80];
    snprintf(name, sizeof(name), "%s", first_name);
    for (unsigned count = 0; count < MAX_FILES; count++) {
        const uint8_t *mark = memmem(data, (size_t)(end - data), NEXT_FILE, strlen(NEXT_FILE));
        size_t length = (size_t)((mark ?: end) - data);
        uint8_t head[SOURCE_HEAD_SIZE] = {0};
        compressed |= is_compressed(memcpy(head, data, MIN(length, sizeof(head))));
        snprintf(path, sizeof(path), "data/%s", name);
        if (!name[strspn(name, NAME_LETTERS)] && !strstr(name, ".."))
            fuzz_write_file(path, data, length);

        const uint8_t *next = mark ? mark + strlen(NEXT_FILE) : end;
        const uint8_t *newline = memchr(next, '\n', (size_t)(end - next));
        if (!newline)
            break;
        snprintf(name, sizeof(name), "%.*s", (int)(newline - next), (const char *)next);
        data = newline + 1;
    }
    return compressed;
}

static int serve_read(struct fetch *fetch, struct error *error)
{
    REQUIRE(fetch->wanted_count > 0);
    struct range range = fetch_next_range(fetch);
    char path[PATH_MAX];
    source_file_path(&range.file, path);
    struct read_request read = {.store = range.file.store,
                                .path = path,
                                .offset = range.offset,
                                .length = range.length,
                                .file_size = range.file.size,
                                .data = fetch_add_chunk(fetch, &range),
                                .error = error};
    read.tolerated_before_ns = file_version_is_whole(&range.file.version) ? 0 : UINT64_MAX;
    int result = store_read(&read);
    if (result == 0 || !read_found_listing_outdated(&read))
        return result;
    /* As the engine does, for a file that a cell names. */
    fetch_drop_chunk(fetch);
    range.file.size = read.found_size;
    REQUIRE(fetch_correct_file(fetch, &range.file));
    return 0;
}

static void check_value(const struct value *value)
{
    fuzz_touch(value->bytes, value->size);
    REQUIRE(value->ndim <= VALUE_MAX_DIMS);
    double size = (double)dtype_size(value->dtype);
    for (unsigned dim = 0; dim < value->ndim; dim++) {
        REQUIRE(value->shape[dim] >= 0);
        size *= (double)value->shape[dim];
    }
    REQUIRE(!value->dtype || size == (double)value->size);
}

/* A sound cell need not fit a further form of its column: a caption is no number. */
static void get_value(const struct source *source, uint64_t id, const char *column, bool is_form)
{
    AUTO(fetch) struct fetch fetch = {0};
    struct error error = {0};
    int result = -EAGAIN;
    while (result == -EAGAIN) {
        REQUIRE(fetch.rounds++ < MAX_READS);
        AUTO(value) struct value value = {0};
        result = source->format->get(source, id, column, &fetch, &value, &error);
        if (value.is_null)
            return;
        if (result == 0)
            check_value(&value);
        else if (result == -EAGAIN && serve_read(&fetch, &error) < 0)
            result = error.code;
    }
    if (result < 0 && result != -ENOENT && !(is_form && result == -EBADMSG))
        fuzz_refused(&error);
}

static void read_samples(const struct source *source)
{
    for (size_t i = 0; i < source->classes.count; i++)
        fuzz_touch(source->classes.items[i], strlen(source->classes.items[i]));
    uint64_t count = MIN(source->samples, 2 * SAMPLES_AT_EACH_END);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t id = i < SAMPLES_AT_EACH_END ? i : source->samples - (count - i);
        struct sample_name name = {0};
        source->format->describe(source, id, &name);
        REQUIRE(*name.path);
        for (size_t column = 0; column < MIN(source->column_count, MAX_COLUMNS); column++) {
            for (const struct column *form = &source->columns[column]; form;
                 form = form->next_form) {
                if (!form->refusal)
                    get_value(source, id, form->name, form != &source->columns[column]);
            }
        }
    }
}

static struct source *open_source(const struct strings *patterns, json_t *options,
                                  struct disk_cache *disk_cache)
{
    struct source_progress progress = {0};
    static struct store *store;
    store = store ?: posix_store_borrowing(fuzz_folder_fd());
    REQUIRE(store);
    struct source_request request = {.store = store,
                                     .disk_cache = disk_cache,
                                     .memory_caches = fuzz_memory_caches(),
                                     .options = json_deep_copy(options),
                                     .progress = &progress,
                                     .is_random = disk_cache != NULL};
    struct source *source = NULL;
    struct error error = {0};
    if (source_open(request, patterns, &source, &error) < 0)
        fuzz_refused(&error);
    json_decref(request.options);
    return source;
}

static void open_and_read(const struct strings *patterns, json_t *options,
                          struct disk_cache *disk_cache)
{
    AUTO(source) struct source *source = open_source(patterns, options, disk_cache);
    if (!source)
        return;
    read_samples(source);
    if (!disk_cache)
        return;
    AUTO(source) struct source *cached = open_source(patterns, options, disk_cache);
    REQUIRE(cached && cached->samples == source->samples);
    REQUIRE(cached->names_hash == source->names_hash && cached->sizes_hash == source->sizes_hash);
}

void fuzz_dataset_with(const uint8_t *data, size_t size, const char *first_name,
                       const struct strings *patterns, json_t *options)
{
    char cache_dir[PATH_MAX];
    snprintf(cache_dir, sizeof(cache_dir), "%s/cache", fuzz_folder());
    AUTO(disk_cache) struct disk_cache *cache = NULL;
    REQUIRE(disk_cache_new(cache_dir, CACHE_SIZE, &cache, &(struct error){0}) == 0);
    /* The cache folder is slow, so most inputs that can do without it do. */
    bool uses_cache = write_files(data, size, first_name) || size % 17 == 0 ||
                      has_extension(first_name, ".parquet");
    open_and_read(patterns, options, uses_cache ? cache : NULL);
    fuzz_remove_tree("data");
    if (uses_cache)
        fuzz_remove_tree("cache");
}

void fuzz_dataset(const uint8_t *data, size_t size, const char *first_name, const char *pattern)
{
    struct strings patterns = {(char *[]){(char *)pattern}, 1, 1};
    fuzz_dataset_with(data, size, first_name, &patterns, NULL);
}
