#include "cache/disk/unpack.h"

#include <fcntl.h>
#include <string.h>
#include <xxhash.h>

#include "base/parallel.h"
#include "cache/disk/decompress.h"
#include "common/io.h"
#include "common/util.h"
#include "store/posix.h"

#define READ_SIZE MIB

/* Longer than any file system's clock takes to tick. */
#define BACKDATING_SECONDS 4

struct copy {
    struct cache_entry entry;
    struct store *store;     /* that reads it */
    atomic_bool is_verified; /* has been read in full, or written, by this open */
    char path[];             /* the source_file's name, which leads back to this struct */
};

struct unpacked {
    size_t count;
    struct source_file files[];
};

static struct copy *copy_of(const struct source_file *file)
{
    return file->is_copy ? CONTAINER_OF(file->name, struct copy, path) : NULL;
}

static void copy_free(struct copy *copy)
{
    if (!copy)
        return;
    cache_entry_cleanup(&copy->entry);
    store_free(copy->store);
    free(copy);
}

void unpacked_free(struct unpacked *unpacked)
{
    for (size_t i = 0; unpacked && i < unpacked->count; i++)
        copy_free(copy_of(&unpacked->files[i]));
    free(unpacked);
}
DEFINE_AUTO(unpacked)

const struct source_file *unpacked_files(const struct unpacked *unpacked)
{
    return unpacked->files;
}

static void checksum_cleanup(XXH3_state_t **state)
{
    XXH3_freeState(*state);
}

static XXH3_state_t *checksum_new(void)
{
    XXH3_state_t *state = XXH3_createState();
    if (state)
        XXH3_64bits_reset(state);
    return state;
}

/* 1 if the entry's file has that checksum, and 0 if it differs or cannot be read. */
static int has_checksum(const struct cache_request *request, const struct cache_entry *entry,
                        uint64_t checksum, struct error *error)
{
    AUTO(checksum) XXH3_state_t *state = checksum_new();
    AUTO_FREE uint8_t *buffer = malloc(READ_SIZE);
    if (!state || !buffer)
        return fail_no_memory(error);
    AUTO_CLOSE int fd = open(entry->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail(error, EIO, "cannot open %s: %m", entry->path);
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(fd, buffer, READ_SIZE)));) {
        if (count < 0)
            return 0;
        if (cache_advance(request, 1, error) < 0)
            return error->code;
        XXH3_64bits_update(state, buffer, (size_t)count);
    }
    return XXH3_64bits_digest(state) == checksum;
}

int unpacked_verify(const struct source_file *file, struct error *error)
{
    struct copy *copy = copy_of(file);
    if (!copy || copy->is_verified)
        return 0;
    struct cache_seal seal = cache_read_seal(&copy->entry);
    int result = seal.version
                     ? has_checksum(&(struct cache_request){0}, &copy->entry, seal.checksum, error)
                     : 0;
    if (result == 0) {
        cache_write_seal(&copy->entry, (struct cache_seal){0});
        return fail(error, EIO, "its unpacked copy %s is damaged: the next loader unpacks it again",
                    copy->path);
    }
    copy->is_verified = result > 0;
    return MIN(result, 0);
}

/* One compressed file, on its way to a copy. */
struct unpacking {
    const struct cache_request *request;
    struct copy *copy;
    struct source_file found; /* the copy, once it exists */
    struct cache_claim claim;
    XXH3_state_t *checksum;
    uint64_t written;
};

static void unpacking_cleanup(struct unpacking *unpacking)
{
    XXH3_freeState(unpacking->checksum);
    cache_claim_cleanup(&unpacking->claim);
    copy_free(unpacking->copy);
}

static int find_copy(struct unpacking *unpacking, struct error *error)
{
    return source_file_find(unpacking->copy->store, unpacking->copy->path, &unpacking->found,
                            error);
}

static int append(void *context, const uint8_t *bytes, size_t size, struct error *error)
{
    struct unpacking *unpacking = context;
    if (cache_advance(unpacking->request, 1, error) < 0 ||
        cache_grow_draft(&unpacking->claim, unpacking->written + size, error) < 0)
        return error->code;
    if (pwrite_all(unpacking->claim.draft.fd, bytes, size, unpacking->written) < 0)
        return fail(error, ENOSPC, "cannot unpack it into %s: %m", unpacking->copy->path);
    XXH3_64bits_update(unpacking->checksum, bytes, size);
    unpacking->written += size;
    return 0;
}

static int write_copy(struct unpacking *unpacking, const struct decompressor *codec,
                      const struct source_file *file, struct error *error)
{
    unlink(unpacking->copy->entry.path); /* a damaged copy would count against its replacement */
    if (!(unpacking->checksum = checksum_new()))
        return fail_no_memory(error);
    if (decompress_file(codec, file, append, unpacking, error) < 0)
        return error->code;
    /* Backdated, so that even a write within this tick of the clock changes the copy's version. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {.tv_sec = time(NULL) - BACKDATING_SECONDS}};
    futimens(unpacking->claim.draft.fd, times);
    return cache_publish(&unpacking->claim, error) ?: find_copy(unpacking, error);
}

/* Sets `found` if there is a copy. Gives its seal, or else zeroes. */
static struct cache_seal look_for_copy(struct unpacking *unpacking)
{
    bool exists = find_copy(unpacking, &(struct error){0}) == 0;
    return exists ? cache_read_seal(&unpacking->copy->entry) : (struct cache_seal){0};
}

static int ensure_copy(struct unpacking *unpacking, const char *source,
                       const struct decompressor *codec, const struct source_file *file,
                       struct error *error)
{
    const struct cache_entry *entry = &unpacking->copy->entry;
    struct cache_seal seal = look_for_copy(unpacking);
    if (seal.version && seal.version == unpacking->found.version.key)
        return 0;
    if (cache_claim(unpacking->request, entry, source, &unpacking->claim, error) < 0)
        return error->code;
    seal = look_for_copy(unpacking);
    if (seal.version && seal.version == unpacking->found.version.key)
        return 0;
    int is_sound = seal.version ? has_checksum(unpacking->request, entry, seal.checksum, error) : 0;
    if (is_sound < 0 || (!is_sound && write_copy(unpacking, codec, file, error) < 0))
        return error->code;
    uint64_t checksum = is_sound ? seal.checksum : XXH3_64bits_digest(unpacking->checksum);
    cache_write_seal(entry, (struct cache_seal){checksum, unpacking->found.version.key});
    unpacking->copy->is_verified = true;
    return 0;
}

static int hold_copy(struct unpacking *unpacking, uint64_t key, struct error *error)
{
    AUTO(cache_entry) struct cache_entry entry = {0};
    if (cache_hold(unpacking->request, CACHE_SHARDS, key, &entry, error) < 0)
        return error->code;
    size_t path_size = strlen(entry.path) + 1;
    struct copy *copy = unpacking->copy = calloc(1, sizeof(*copy) + path_size);
    if (!copy)
        return fail_no_memory(error);
    memcpy(copy->path, entry.path, path_size);
    copy->entry = entry;
    entry = (struct cache_entry){0};
    copy->store = posix_store_borrowing(disk_cache_root_fd(unpacking->request->cache));
    return copy->store ? 0 : fail_no_memory(error);
}

/* Replaces `file` with its copy, if it is compressed. */
static int unpack_file(const struct unpack_request *request, struct source_file *file,
                       struct error *error)
{
    uint8_t head[SOURCE_HEAD_SIZE] = {0};
    if (source_file_read_head(file, head, error) < 0)
        return error->code;
    if (!request->is_compressed(head))
        return 0;

    char path[PATH_MAX];
    source_file_path(file, path);
    AUTO(unpacking) struct unpacking unpacking = {&request->cache, .claim = CACHE_CLAIM_INIT};
    if (hold_copy(&unpacking, XXH64(path, strlen(path), file->version.key), error) < 0)
        return error_prefix(error, "it is compressed, and needs a cache folder to be unpacked in");
    if (ensure_copy(&unpacking, path, decompressor_for(head), file, error) < 0)
        return error->code;
    *file = unpacking.found;
    file->is_copy = true;
    unpacking.copy = NULL;
    return 0;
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
    if ((candidates && !candidates[number]) || unpack_file(job->request, file, error) == 0)
        return cache_advance(&job->request->cache, 1, error);
    return error_prefix(error, "%s", file->name);
}

int unpacked_open(const struct unpack_request *request, struct unpacked **opened,
                  struct error *error)
{
    AUTO(unpacked)
    struct unpacked *unpacked =
        malloc(sizeof(*unpacked) + request->count * sizeof(*request->files));
    if (!unpacked)
        return fail_no_memory(error);
    unpacked->count = request->count;
    for (size_t i = 0; i < request->count; i++)
        unpacked->files[i] = request->files[i];
    if (parallel_for(request->count, unpack_candidate, &(struct job){request, unpacked}, error) < 0)
        return error->code;
    *opened = TAKE(unpacked);
    return 0;
}
