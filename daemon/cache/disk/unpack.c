#include "cache/disk/unpack.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "base/hash.h"
#include "base/parallel.h"
#include "common/hash_table.h"
#include "common/io.h"
#include "common/list.h"
#include "store/checksums.h"
#include "store/posix.h"

/* Longer than any file system's clock takes to tick. */
#define BACKDATING_SECONDS 4

/* A whole number of checksum blocks. */
#define WRITE_SIZE MIB

/* A copy's file has the unpacked bytes, their checksums, and then this. */
struct trailer {
    uint64_t key, size;
};

/* The blocks of one version of a copy's file that any loader has verified. */
struct verified {
    uint64_t version_key;
    size_t users;
    _Atomic uint64_t *bitmap;
};

static struct {
    pthread_mutex_t lock;
    struct hash_table table; /* of struct verified */
} verified_copies = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A store of one file, which hides what follows the unpacked bytes. */
struct copy {
    struct store store;
    struct store *lower;
    struct cache_entry entry;
    struct source_file file; /* as `lower` has it */
    uint64_t size;           /* of the unpacked bytes */
    _Atomic uint64_t *verified;
};

struct unpacked {
    size_t count;
    struct source_file files[];
};

static struct copy *copy_of(struct store *store)
{
    return CONTAINER_OF(store, struct copy, store);
}

static int join_verified(struct copy *copy, struct error *error)
{
    pthread_mutex_lock(&verified_copies.lock);
    struct hash_table *table = &verified_copies.table;
    struct verified *shared = hash_table_add(table, sizeof(*shared), copy->file.version.key);
    if (shared && !shared->bitmap)
        shared->bitmap = calloc(1, block_bitmap_size(MAX(copy->size, 1)));
    if (shared && (copy->verified = shared->bitmap))
        shared->users++;
    else
        hash_table_remove(table, sizeof(*shared), shared);
    pthread_mutex_unlock(&verified_copies.lock);
    return copy->verified ? 0 : fail_no_memory(error);
}

static void leave_verified(const struct copy *copy)
{
    pthread_mutex_lock(&verified_copies.lock);
    struct hash_table *table = &verified_copies.table;
    struct verified *shared = hash_table_find(table, sizeof(*shared), copy->file.version.key);
    if (--shared->users == 0) {
        free((void *)shared->bitmap);
        hash_table_remove(table, sizeof(*shared), shared);
    }
    pthread_mutex_unlock(&verified_copies.lock);
}

/* Removes the copy's file, unless another file has taken its place. */
static int fail_damaged(const struct copy *copy, struct error *error)
{
    struct file_status status;
    if (store_stat(copy->lower, copy->entry.path, &status) == 0 &&
        !file_version_is_rewritten(&copy->file.version, &status.version))
        unlink(copy->entry.path);
    return fail(error, EUCLEAN, "the unpacked copy %s is damaged: check the cache folder's disk",
                copy->entry.path);
}

static void copy_prepare(struct store *store, struct read_request *read)
{
    const struct copy *copy = copy_of(store);
    read->file_size = copy->size;
    if (read->length > 0 && !block_bitmap_has(copy->verified, read->offset, read->length))
        read_widen_to_blocks(read);
    read->file_size = copy->file.size;
    copy->lower->ops->prepare(copy->lower, read);
}

static int verify(const struct copy *copy, const struct read_request *read)
{
    AUTO_CLOSE int fd = open(copy->entry.path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && (errno == ENOMEM || errno == EMFILE))
        return fail(read->error, errno, "cannot open %s: %m", copy->entry.path);
    struct blocks blocks = {copy->entry.key, read->offset, read->length, read->data};
    if (!checksums_match(&blocks, fd, copy->size))
        return fail_damaged(copy, read->error);
    block_bitmap_add(copy->verified, read->offset, read->length);
    return 0;
}

static bool copy_finish(struct store *store, struct read_request *read)
{
    if (read->error->code == -EIO)
        fail_damaged(copy_of(store), read->error);
    else if (read->error->code == 0 && read->must_verify)
        verify(copy_of(store), read);
    return false;
}

static int copy_read(struct store *store, struct read_request *read)
{
    struct read_request wide = *read;
    copy_prepare(store, &wide);
    AUTO_FREE uint8_t *blocks = NULL;
    if (wide.must_verify && !(wide.data = blocks = malloc(wide.length)))
        return fail_no_memory(read->error);
    read->error->code = read_blocking(&wide);
    read->fd = wide.fd;
    read->found = wide.found;
    copy_finish(store, &wide);
    if (blocks && read->error->code == 0)
        memcpy(read->data, blocks + (read->offset - wide.offset), read->length);
    return read->error->code;
}

static void copy_free(struct store *store)
{
    struct copy *copy = copy_of(store);
    if (copy->verified)
        leave_verified(copy);
    cache_entry_cleanup(&copy->entry);
    store_free(copy->lower);
    free(copy);
}

/* A copy is never looked up or listed. */
static const struct store_ops copy_ops = {
    .read = copy_read,
    .prepare = copy_prepare,
    .finish = copy_finish,
    .free = copy_free,
};

void unpacked_free(struct unpacked *unpacked)
{
    for (size_t i = 0; unpacked && i < unpacked->count; i++) {
        if (unpacked->files[i].is_copy)
            store_free(unpacked->files[i].store);
    }
    free(unpacked);
}
DEFINE_AUTO(unpacked)

const struct source_file *unpacked_files(const struct unpacked *unpacked)
{
    return unpacked->files;
}

/* Sets the copy's file and size. Fails if there is no file, or it is not whole. */
static int find_copy(struct copy *copy, struct error *error)
{
    struct trailer trailer;
    struct source_file *file = &copy->file;
    if (source_file_find(copy->lower, copy->entry.path, file, error) < 0 ||
        source_file_read(file, &trailer, sizeof(trailer), file->size - sizeof(trailer), error) < 0)
        return error->code;
    copy->size = trailer.size;
    if (trailer.key != copy->entry.key ||
        trailer.size + checksums_size(trailer.size) + sizeof(trailer) != file->size)
        return fail_damaged(copy, error);
    return 0;
}

/* One compressed file, on its way to a copy. */
struct unpacking {
    const struct cache_entry *entry;
    struct cache_claim claim;
    uint64_t written;
    uint8_t *pending; /* WRITE_SIZE bytes */
    size_t pending_size;
    uint8_t *checksums;
    size_t checksums_capacity;
    struct file_reader reader; /* of the original, unless a recipe reads it */
    uint64_t *bytes_reached;
};

static void unpacking_cleanup(struct unpacking *unpacking)
{
    cache_claim_cleanup(&unpacking->claim);
    file_reader_cleanup(&unpacking->reader);
    free(unpacking->pending);
    free(unpacking->checksums);
}

static int append(struct unpacking *unpacking, const void *bytes, size_t size, struct error *error)
{
    if (cache_grow_draft(&unpacking->claim, unpacking->written + size, error) < 0)
        return error->code;
    if (pwrite_all(unpacking->claim.draft.fd, bytes, size, unpacking->written) < 0)
        return fail(error, ENOSPC, "cannot unpack it into %s: %m", unpacking->entry->path);
    unpacking->written += size;
    return 0;
}

static int append_pending(struct unpacking *unpacking, struct error *error)
{
    const uint8_t *bytes = unpacking->pending;
    size_t size = unpacking->pending_size;
    unpacking->pending_size = 0;
    struct blocks blocks = {unpacking->entry->key, unpacking->written, size, bytes};
    /* With room for the trailer. */
    if (array_reserve(&unpacking->checksums, &unpacking->checksums_capacity,
                      checksums_size(blocks.offset + size) + sizeof(struct trailer), 1) < 0)
        return fail_no_memory(error);
    checksums_compute(&blocks, unpacking->checksums + checksums_size(blocks.offset));
    byte_progress_reach(unpacking->claim.request->bytes, unpacking->bytes_reached,
                        unpacking->reader.file ? unpacking->reader.request.offset : blocks.offset);
    return cache_advance(unpacking->claim.request, 1, error)
               ?: append(unpacking, bytes, size, error);
}

static int take_piece(void *context, const uint8_t *bytes, size_t size, struct error *error)
{
    struct unpacking *unpacking = context;
    if (size == 0)
        cache_share_progress(&unpacking->claim);
    for (size_t taken; size > 0; bytes += taken, size -= taken) {
        taken = MIN(size, WRITE_SIZE - unpacking->pending_size);
        memcpy(unpacking->pending + unpacking->pending_size, bytes, taken);
        unpacking->pending_size += taken;
        if (unpacking->pending_size == WRITE_SIZE && append_pending(unpacking, error) < 0)
            return error->code;
    }
    return 0;
}

/* One of the request's files. */
struct original {
    const struct unpack_request *request;
    size_t number;
    const struct decompressor *codec; /* NULL if the request has a recipe */
    uint64_t *bytes_reached;          /* of its work_size() */
    char path[PATH_MAX];
};

static int send_unpacked(const struct original *original, struct unpacking *unpacking,
                         struct error *error)
{
    const struct unpack_recipe *recipe = original->request->recipe;
    if (recipe)
        return recipe->write(recipe->context, original->number, take_piece, unpacking, error);
    const struct source_file *file = &original->request->files[original->number];
    unpacking->reader = file_reader_for(file);
    return decompress_range(original->codec, &unpacking->reader, 0, file->size, take_piece,
                            unpacking, error);
}

/* A scan checks its file only when it opens it, so a copy could be part old and part new. */
static int check_unchanged(const struct original *original, struct error *error)
{
    const struct source_file *before = &original->request->files[original->number];
    struct source_file now;
    if (source_file_find(before->store, original->path, &now, error) < 0)
        return error->code;
    if (now.size != before->size || file_version_is_rewritten(&before->version, &now.version))
        return fail(error, EIO,
                    "the file was written to while it was being unpacked: open the loader again");
    return 0;
}

static int write_copy(struct unpacking *unpacking, const struct original *original,
                      struct error *error)
{
    unlink(unpacking->entry->path); /* a damaged copy would count against its replacement */
    if (!(unpacking->pending = malloc(WRITE_SIZE)))
        return fail_no_memory(error);
    if (send_unpacked(original, unpacking, error) < 0 || check_unchanged(original, error) < 0 ||
        append_pending(unpacking, error) < 0)
        return error->code;
    struct trailer trailer = {unpacking->entry->key, unpacking->written};
    size_t size = checksums_size(trailer.size);
    memcpy(unpacking->checksums + size, &trailer, sizeof(trailer));
    if (append(unpacking, unpacking->checksums, size + sizeof(trailer), error) < 0)
        return error->code;
    /* Backdated, so that even a write within this tick of the clock changes the copy's version. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {.tv_sec = time(NULL) - BACKDATING_SECONDS}};
    futimens(unpacking->claim.draft.fd, times);
    return cache_publish(&unpacking->claim, error);
}

static int ensure_copy(struct copy *copy, const struct original *original, struct error *error)
{
    if (find_copy(copy, error) == 0)
        return 0;
    AUTO(unpacking)
    struct unpacking unpacking = {&copy->entry, .claim = CACHE_CLAIM_INIT,
                                  .bytes_reached = original->bytes_reached};
    const struct cache_request *request = &original->request->cache;
    if (request->bytes)
        request->bytes->activity = "unpacking";
    if (cache_claim(request, &copy->entry, original->path, &unpacking.claim, error) < 0)
        return error->code;
    if (find_copy(copy, error) == 0)
        return 0;
    return write_copy(&unpacking, original, error) ?: find_copy(copy, error);
}

static uint64_t key_of(const struct unpack_request *request, size_t number)
{
    const struct source_file *file = &request->files[number];
    char path[PATH_MAX];
    source_file_path(file, path);
    uint64_t key = XXH64(path, strlen(path), file->version.key);
    return request->recipe ? hash_text(request->recipe->kind, key) : key;
}

/* Replaces `file`, which is the request's of that number, with its copy if it is compressed. */
static int unpack_file(const struct unpack_request *request, size_t number,
                       struct source_file *file, uint64_t *bytes_reached, struct error *error)
{
    struct original original = {
        .request = request, .number = number, .bytes_reached = bytes_reached};
    if (!request->recipe) {
        uint8_t head[SOURCE_HEAD_SIZE] = {0};
        if (source_file_read_head(file, head, error) < 0)
            return error->code;
        if (!request->is_compressed(head))
            return 0;
        original.codec = decompressor_for(head);
    }

    source_file_path(file, original.path);
    if (is_url(original.path) && source_file_check_allowed(file, error) < 0)
        return error->code;
    struct copy *copy = calloc(1, sizeof(*copy));
    if (!copy)
        return fail_no_memory(error);
    copy->store = (struct store){&copy_ops, .references = 1};
    AUTO(store) struct store *store = &copy->store;
    if (cache_hold(&request->cache, CACHE_SHARDS, key_of(request, number), &copy->entry, error) < 0)
        return error_prefix(error, "it is %s, and needs a cache folder to be unpacked in",
                            request->recipe ? "encoded" : "compressed");
    if (!(copy->lower = posix_store_borrowing(disk_cache_root_fd(request->cache.cache))))
        return fail_no_memory(error);
    if (ensure_copy(copy, &original, error) < 0 || join_verified(copy, error) < 0)
        return error->code;
    *file = copy->file;
    file->store = TAKE(store);
    file->size = copy->size;
    file->is_copy = true;
    return 0;
}

/* A file's share of the progress: what is read of a compressed file, or written by a recipe. */
static uint64_t work_size(const struct unpack_request *request, size_t number)
{
    if (request->candidates && !request->candidates[number])
        return 0;
    return request->recipe ? request->recipe->sizes[number] : request->files[number].size;
}

struct job {
    const struct unpack_request *request;
    struct unpacked *unpacked;
};

static int unpack_candidate(void *context, size_t number, struct error *error)
{
    const struct job *job = context;
    const bool *candidates = job->request->candidates;
    struct source_file *file = &job->unpacked->files[number];
    uint64_t reached = 0;
    if ((!candidates || candidates[number]) &&
        unpack_file(job->request, number, file, &reached, error) < 0)
        return error_prefix(error, "%s", file->name);
    byte_progress_reach(job->request->cache.bytes, &reached, work_size(job->request, number));
    return cache_advance(&job->request->cache, 1, error);
}

/* Copies that cannot all fit would only evict what the cache has, and then fail. */
static int check_room(const struct unpack_request *request, struct error *error)
{
    uint64_t missing = 0;
    for (size_t i = 0; i < request->count; i++) {
        if ((!request->candidates || request->candidates[i]) &&
            !cache_has(request->cache.cache, CACHE_SHARDS, key_of(request, i)))
            missing += request->recipe->sizes[i] + checksums_size(request->recipe->sizes[i]);
    }
    return missing ? cache_reserve(&request->cache, CACHE_SHARDS, missing, error) : 0;
}

int unpacked_open(const struct unpack_request *request, struct unpacked **opened,
                  struct error *error)
{
    if (request->recipe && request->cache.cache && check_room(request, error) < 0)
        return error->code;
    AUTO(unpacked)
    struct unpacked *unpacked =
        malloc(sizeof(*unpacked) + request->count * sizeof(*request->files));
    if (!unpacked)
        return fail_no_memory(error);
    unpacked->count = request->count;
    uint64_t total = 0;
    for (size_t i = 0; i < request->count; i++) {
        unpacked->files[i] = request->files[i];
        total += work_size(request, i);
    }
    /* The total is shown only once a file is found that needs unpacking. */
    byte_progress_set(request->cache.bytes, NULL, 0, total);
    int result =
        parallel_for(request->count, unpack_candidate, &(struct job){request, unpacked}, error);
    byte_progress_end(request->cache.bytes);
    if (result < 0)
        return result;
    *opened = TAKE(unpacked);
    return 0;
}
