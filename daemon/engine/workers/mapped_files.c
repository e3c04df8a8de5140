#include "engine/workers/mapped_files.h"

#include <assert.h>
#include <pthread.h>

#include "common/hash_table.h"
#include "engine/workers/sample.h"
#include "store/checksums.h"
#include "store/rootfs.h"

static_assert(MAPPED_CHUNK_SIZE % CHECKSUM_BLOCK_SIZE == 0, "a probe reads whole blocks");

struct item {
    uint64_t key; /* the address of the file's name */
    struct mapped_file *mapped;
};

struct mapped_files {
    const struct pipeline *pipeline;
    _Atomic uint64_t bytes;
    pthread_mutex_t lock; /* guards the table */
    struct hash_table table;
};

static _Atomic uint64_t engine_files, engine_bytes;

static void release_allowance(uint64_t bytes)
{
    engine_files--;
    engine_bytes -= bytes;
}

static bool take_allowance(uint64_t bytes)
{
    uint64_t all_files = ++engine_files, all_bytes = atomic_fetch_add(&engine_bytes, bytes) + bytes;
    if (all_files <= MAX_MAPPED_FILES && all_bytes <= MAX_MAPPED_BYTES)
        return true;
    release_allowance(bytes);
    return false;
}

struct mapped_files *mapped_files_new(const struct pipeline *pipeline)
{
    struct mapped_files *files = malloc(sizeof(*files));
    if (files)
        *files = (struct mapped_files){pipeline, .lock = PTHREAD_MUTEX_INITIALIZER};
    return files;
}

void mapped_files_free(struct mapped_files *files)
{
    if (!files)
        return;
    for (size_t i = 0; i < files->table.capacity; i++) {
        const struct item *item = hash_table_at(&files->table, sizeof(*item), i);
        if (!item)
            continue;
        mapping_free(item->mapped->mapping);
        release_allowance(item->mapped->file->size);
        free(item->mapped);
    }
    hash_table_cleanup(&files->table);
    free(files);
}

uint64_t mapped_files_bytes(const struct mapped_files *files)
{
    return files->bytes;
}

/*
 * Checks the file, and a copy's checksums, as any read does. Leaves the file open in `kept`. The
 * range is empty or a chunk, which has whole checksum blocks, so no store widens it beyond `data`.
 */
static bool read_cached(const struct mapped_files *files, struct range range, uint8_t *data,
                        struct kept_file *kept)
{
    char path[PATH_MAX];
    struct error error;
    error.code = 0;
    struct read_request request = read_request_for(files->pipeline, &range, path, &error);
    request.data = data;
    request.store->ops->prepare(request.store, &request);
    if (!read_if_cached(&request, kept))
        return false;
    if (request.must_verify)
        request.store->ops->finish(request.store, &request);
    return error.code == 0;
}

/* A file in memory is always resident, and is read only if it has checksums to compare. */
static bool check_in_memory(struct range range, uint8_t *data)
{
    struct error ignored; /* the row's job will meet it again */
    return !range.file.is_copy ||
           source_file_read(&range.file, data, range.length, range.offset, &ignored) == 0;
}

static size_t bitmap_words(const struct source_file *file)
{
    return div_round_up(file->size, 64 * MAPPED_CHUNK_SIZE);
}

static struct mapped_file *map_file(const struct mapped_files *files,
                                    const struct source_file *file, struct kept_file *kept)
{
    AUTO_FREE struct mapped_file *mapped =
        calloc(1, sizeof(*mapped) + bitmap_words(file) * sizeof(uint64_t));
    if (!mapped || !read_cached(files, (struct range){.file = *file}, NULL, kept) ||
        !kept->identity || !(mapped->mapping = mapping_for_reading(kept->fd, file->size)))
        return NULL;
    mapped->file = file;
    mapped->bytes = mapping_base(mapped->mapping);
    mapped->number = (unsigned)files->table.count;
    mapped->is_in_memory = filesystem_of(kept->fd).is_in_memory;
    return TAKE(mapped);
}

/* The lock must be held. */
static struct mapped_file *add_file(struct mapped_files *files, const struct source_file *file,
                                    struct kept_file *kept)
{
    if (!hash_table_reserve(&files->table, sizeof(struct item), files->table.count + 1) ||
        !take_allowance(file->size))
        return NULL;
    struct mapped_file *mapped = map_file(files, file, kept);
    if (!mapped) {
        release_allowance(file->size);
        return NULL;
    }
    struct item *item = hash_table_add(&files->table, sizeof(*item), (uintptr_t)file->name);
    item->mapped = mapped;
    files->bytes += file->size;
    return mapped;
}

struct mapped_file *mapped_files_get(struct mapped_files *files, const struct source_file *file,
                                     struct kept_file *kept)
{
    if (!file->is_local || !file_version_is_whole(&file->version))
        return NULL;
    pthread_mutex_lock(&files->lock);
    const struct item *item = hash_table_find(&files->table, sizeof(*item), (uintptr_t)file->name);
    struct mapped_file *mapped = item ? item->mapped : add_file(files, file, kept);
    pthread_mutex_unlock(&files->lock);
    return mapped && !mapping_is_broken(mapped->mapping) ? mapped : NULL;
}

void mapped_files_forget_residency(struct mapped_files *files)
{
    pthread_mutex_lock(&files->lock);
    for (size_t i = 0; i < files->table.capacity; i++) {
        const struct item *item = hash_table_at(&files->table, sizeof(*item), i);
        for (size_t word = 0; item && word < bitmap_words(item->mapped->file); word++)
            atomic_store_explicit(&item->mapped->resident[word], 0, memory_order_relaxed);
    }
    pthread_mutex_unlock(&files->lock);
}

/* Not mincore(), which calls every page resident in a file that the user may only read. */
bool mapped_files_probe(const struct mapped_files *files, struct mapped_file *mapped,
                        uint64_t chunk, uint8_t scratch[MAPPED_CHUNK_SIZE], struct kept_file *kept)
{
    uint64_t offset = chunk * MAPPED_CHUNK_SIZE;
    struct range range = {*mapped->file, offset,
                          MIN(MAPPED_CHUNK_SIZE, mapped->file->size - offset)};
    if (!(mapped->is_in_memory ? check_in_memory(range, scratch)
                               : read_cached(files, range, scratch, kept)))
        return false;
    atomic_fetch_or_explicit(&mapped->resident[chunk / 64], UINT64_C(1) << chunk % 64,
                             memory_order_relaxed);
    return true;
}

bool mapped_files_confirm(const struct mapped_files *files, const struct mapped_file *mapped,
                          struct kept_file *kept)
{
    return !mapping_is_broken(mapped->mapping) &&
           read_cached(files, (struct range){.file = *mapped->file}, NULL, kept);
}
