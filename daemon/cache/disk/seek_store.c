/*
 * The file starts with a directory of one 64-bit word per sample: the record's size in the low 24
 * bits and its offset above them, or 0. A record is appended first, and then entered in the
 * directory.
 */
#include "cache/disk/seek_store.h"

#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "common/util.h"
#include "store/rootfs.h"

#define SIZE_BITS 24
#define MAX_RECORD ((UINT64_C(1) << SIZE_BITS) - 1)
#define MAX_OFFSET (UINT64_MAX >> SIZE_BITS)

/* Reserving quota takes a lock that all processes share, so it is done in steps. */
#define QUOTA_STEP (256 * KIB)
#define PAUSE_NS (600 * NS_PER_S)

static_assert(SEEK_STORE_OVERHEAD == sizeof(struct seek_record) + sizeof(uint64_t), "");
static_assert(SEEK_STORE_MAX_TABLE + sizeof(struct seek_record) <= MAX_RECORD, "");

struct seek_store {
    struct cache_request request;
    enum cache_kind kind;
    uint64_t key, directory_size;
    atomic_int fd; /* -1 until the file exists */
    _Atomic uint64_t paused_until_ns;

    pthread_mutex_t lock;     /* guards the rest, and the file's position */
    struct cache_entry entry; /* held once the file exists */
    uint64_t reserved;        /* quota bytes reserved but not used yet */
};

bool seek_store_suits(const char *cache_dir)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", cache_dir);
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    for (char *slash; fd < 0 && (slash = strrchr(path, '/')); fd = open(path, O_PATH | O_CLOEXEC))
        *slash = '\0'; /* the folder will be made in its nearest ancestor */
    return !filesystem_of(fd).is_shared;
}

static int hold(struct seek_store *store, struct error *error)
{
    if (store->entry.path)
        return 0;
    return cache_hold(&store->request, store->kind, store->key, &store->entry, error);
}

int seek_store_open(struct disk_cache *cache, enum cache_kind kind, uint64_t key, uint64_t samples,
                    struct seek_store **opened, struct error *error)
{
    struct seek_store *store = malloc(sizeof(*store));
    if (!store)
        return fail_no_memory(error);
    *store = (struct seek_store){
        {.cache = cache, .never_waits = true},        kind,     key,
        .directory_size = samples * sizeof(uint64_t), .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (cache_has(cache, kind, key))
        hold(store, &(struct error){0});
    if (store->entry.path)
        store->fd = open(store->entry.path, O_RDWR | O_CLOEXEC | O_NOATIME);
    if (store->fd >= 0)
        posix_fadvise(store->fd, 0, 0, POSIX_FADV_RANDOM);
    *opened = store;
    return 0;
}

void seek_store_free(struct seek_store *store)
{
    if (!store)
        return;
    close_fd(&(int){store->fd});
    cache_entry_cleanup(&store->entry);
    free(store);
}

/* 1 if it got all the bytes, 0 if it never will, or -EAGAIN. */
static int read_all(int fd, void *buffer, size_t size, uint64_t offset, bool may_block)
{
    struct iovec vector = {buffer, size};
    ssize_t count = preadv2(fd, &vector, 1, (off_t)offset, may_block ? 0 : RWF_NOWAIT);
    /* As on tmpfs and overlayfs, which cannot tell whether they would wait. */
    if (count < 0 && errno == EOPNOTSUPP && !may_block)
        return read_all(fd, buffer, size, offset, true);
    if (count == (ssize_t)size)
        return 1;
    return may_block || count == 0 ? 0 : -EAGAIN;
}

static uint64_t checksum_of(const struct seek_record *record, size_t size, uint64_t id)
{
    return XXH3_64bits_withSeed(&record->origin, size - sizeof(record->checksum), id);
}

static uint64_t record_size(uint64_t entry)
{
    return entry & MAX_RECORD;
}

/* As read_all(). */
static int read_record(int fd, uint64_t id, bool may_block, uint64_t *entry,
                       struct seek_record **found)
{
    int result = fd < 0 ? 0 : read_all(fd, entry, sizeof(*entry), id * sizeof(*entry), may_block);
    if (result <= 0)
        return result;
    size_t size = record_size(*entry);
    AUTO_FREE struct seek_record *record = size > sizeof(*record) ? malloc(size) : NULL;
    result = record ? read_all(fd, record, size, *entry >> SIZE_BITS, may_block) : 0;
    if (result <= 0 || record->checksum != checksum_of(record, size, id) ||
        record->table_size > size - sizeof(*record))
        return MIN(result, 0);
    *found = TAKE(record);
    return 1;
}

int seek_store_get(struct seek_store *store, uint64_t id, bool may_block,
                   struct seek_record **record)
{
    return read_record(store->fd, id, may_block, &(uint64_t){0}, record);
}

bool seek_store_read_part(struct seek_store *store, uint64_t id, size_t offset, size_t size,
                          void *part)
{
    uint64_t entry;
    offset += sizeof(struct seek_record);
    return read_all(store->fd, &entry, sizeof(entry), id * sizeof(entry), true) > 0 &&
           offset + size <= record_size(entry) &&
           read_all(store->fd, part, size, (entry >> SIZE_BITS) + offset, true) > 0;
}

const char *seek_store_contents(const struct seek_store *store)
{
    return store->kind == CACHE_JPEG_COPIES ? "JPEG copies" : "seek tables";
}

bool seek_store_is_paused(const struct seek_store *store)
{
    return now_ns() < store->paused_until_ns;
}

static int fail_write(const struct seek_store *store, struct error *error)
{
    return fail(error, ENOSPC, "cannot write %s: %m", store->entry.path);
}

/* Sets errno. A write to a file falls short only when the disk is full. */
static bool write_all(int fd, const void *bytes, size_t size, off_t offset, int flags)
{
    errno = ENOSPC;
    return pwritev2(fd, &(struct iovec){(void *)bytes, size}, 1, offset, flags) == (ssize_t)size;
}

/* If the file was removed, the new file reuses its descriptor, which other threads may be using. */
static int create_file(struct seek_store *store, struct error *error)
{
    if (hold(store, error) < 0)
        return error->code;
    AUTO_CLOSE int fd =
        cache_make_folders(store->entry.path) < 0
            ? -1
            : open(store->entry.path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOATIME, 0600);
    if (fd < 0 || (store->fd >= 0 && dup3(fd, store->fd, O_CLOEXEC) < 0))
        return fail_write(store, error);
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    if (store->fd < 0)
        store->fd = take_fd(&fd);
    return 0;
}

static int take_quota(struct seek_store *store, size_t size, struct error *error)
{
    struct stat status;
    if (fstat(store->fd, &status) < 0 || status.st_nlink == 0) {
        if (create_file(store, error) < 0)
            return error->code;
        if (fstat(store->fd, &status) < 0)
            return fail_write(store, error);
    }
    bool lacks_directory = (uint64_t)status.st_size <= store->directory_size;
    uint64_t needed = size + (lacks_directory ? store->directory_size + 1 : 0);
    for (uint64_t step = MAX(needed, QUOTA_STEP); store->reserved < needed; step = needed) {
        if (cache_reserve(&store->request, store->kind, step, error) == 0)
            store->reserved += step;
        else if (step == needed)
            return error->code;
    }
    store->reserved -= needed;
    /* Extend by writing a byte: ftruncate() could cut off another process's new record. */
    if (lacks_directory && !write_all(store->fd, "", 1, (off_t)store->directory_size, 0))
        return fail_write(store, error);
    return 0;
}

static int append(struct seek_store *store, const struct seek_record *record, size_t size,
                  uint64_t *offset, struct error *error)
{
    if (take_quota(store, size, error) < 0)
        return error->code;
    off_t end =
        write_all(store->fd, record, size, -1, RWF_APPEND) ? lseek(store->fd, 0, SEEK_CUR) : -1;
    if (end < 0)
        return fail_write(store, error);
    *offset = (uint64_t)end - size;
    return *offset > MAX_OFFSET ? fail(error, ENOSPC, "%s is full", store->entry.path) : 0;
}

/* An offset of 0 appends the record. */
static int write_record(struct seek_store *store, uint64_t id, const struct seek_record *record,
                        size_t size, uint64_t offset, struct error *error)
{
    if (offset)
        return write_all(store->fd, record, size, (off_t)offset, 0) ? 0 : fail_write(store, error);
    pthread_mutex_lock(&store->lock);
    int result = append(store, record, size, &offset, error);
    pthread_mutex_unlock(&store->lock);
    uint64_t entry = offset << SIZE_BITS | size;
    if (result == 0 && !write_all(store->fd, &entry, sizeof(entry), (off_t)(id * sizeof(entry)), 0))
        return fail_write(store, error);
    return result;
}

int seek_store_put(struct seek_store *store, uint64_t id, uint64_t origin, const void *table,
                   size_t table_size, struct error *error)
{
    size_t size = sizeof(struct seek_record) + table_size;
    uint64_t now = now_ns(), entry, offset = 0;
    if (table_size > SEEK_STORE_MAX_TABLE || seek_store_is_paused(store))
        return 0;
    /* Overwriting keeps the file from growing each time that a dataset is copied into place. */
    AUTO_FREE struct seek_record *old = NULL;
    if (read_record(store->fd, id, true, &entry, &old) > 0 && size <= record_size(entry)) {
        size = record_size(entry);
        offset = entry >> SIZE_BITS;
    }
    AUTO_FREE struct seek_record *record = calloc(1, size);
    if (!record)
        return 0;
    *record = (struct seek_record){.origin = origin, .table_size = table_size};
    memcpy(record->table, table, table_size);
    record->checksum = checksum_of(record, size, id);
    int result = write_record(store, id, record, size, offset, error);
    if (result == 0 || result == -EAGAIN)
        return 0; /* a table is not worth a worker's wait for another process */
    bool already_paused = atomic_exchange(&store->paused_until_ns, now + PAUSE_NS) > now;
    return already_paused ? 0 : error->code;
}
