#include "store/mirror/pack.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "common/io.h"
#include "common/util.h"
#include "store/file_version.h"
#include "store/rootfs.h"

#define MAGIC UINT64_C(0x336b636170646566) /* "fedpack3", whose last byte is the version */
#define HEADER_ROOM (4 * KIB)
#define LONGEST_LIST GIB
#define LARGEST_STEP (64 * MIB)
#define RECENT_NS (NS_PER_MS / 10)

/* Of a list. Zeroes for none. */
struct pointer {
    uint64_t offset, size, hash;
};

struct list {
    struct pointer previous;
    struct pack_record records[];
};

/* What changes lies in the first sector, which a disk writes whole or not at all. */
struct header {
    uint64_t hash; /* of the rest */
    uint64_t magic, files;
    struct pointer last;
    char source[PACK_SOURCE_SIZE];
};

struct pack {
    const struct disk_quota *quota; /* NULL until the pack is held */
    uint64_t key;
    char path[PATH_MAX];
    int fd, direct_fd;
    struct header header; /* as far as it has been read or written */
    atomic_bool is_writable;
    _Atomic uint64_t version, version_ns; /* the latest that was found, and when */

    pthread_mutex_t lock; /* guards the rest */
    uint64_t end, size;
};

/* A record's phase: 0 for reserved, 1 for filled, 2 for removed. */
static unsigned phase_of(const struct pack_record *record)
{
    return record->size == 0 ? 2 : record->version != PACK_UNFINISHED;
}

bool pack_record_is_later(const struct pack_record *record, const struct pack_record *other)
{
    return record->offset != other->offset ? record->offset > other->offset
                                           : phase_of(record) > phase_of(other);
}

bool pack_suits(const struct disk_quota *quota)
{
    /* The folder may not exist yet, and a hold makes it. */
    char path[PATH_MAX];
    if (quota->hold(quota, 0, path, &(struct error){0}) < 0)
        return false;
    quota->release(quota, 0);
    struct statfs filesystem;
    AUTO_CLOSE int fd = open(quota->cache_dir, O_PATH | O_CLOEXEC);
    return fd >= 0 && !filesystem_of(fd).is_shared && fstatfs(fd, &filesystem) == 0 &&
           filesystem.f_type != TMPFS_MAGIC;
}

static uint64_t hash_of(const struct header *header)
{
    return XXH3_64bits(&header->magic, sizeof(*header) - sizeof(header->hash));
}

static bool read_header(int fd, struct header *header)
{
    return pread(fd, header, sizeof(*header), 0) == sizeof(*header) && header->magic == MAGIC &&
           header->hash == hash_of(header);
}

void pack_summarise(int fd, struct pack_summary *summary)
{
    struct header header;
    *summary = (struct pack_summary){0};
    if (read_header(fd, &header)) {
        summary->files = header.files;
        memcpy(summary->source, header.source, PACK_SOURCE_SIZE - 1);
    }
}

static uint64_t find_version(int fd)
{
    struct stat status;
    struct timespec now;
    if (clock_gettime(CLOCK_REALTIME, &now) < 0 || fstat(fd, &status) < 0)
        return 0;
    struct file_version version = file_version_of(&status, true);
    return file_version_predates(&version, nanoseconds_of(now) - KERNEL_TICK_NS) ? version.key : 0;
}

uint64_t pack_version(struct pack *pack, uint64_t time_ns)
{
    if (time_ns < pack->version_ns + RECENT_NS)
        return pack->version;
    uint64_t now = now_ns(), version = find_version(pack->fd);
    pack->version = version;
    pack->version_ns = now;
    return version;
}

int pack_write(struct pack *pack, uint64_t offset, const void *bytes, size_t size,
               struct error *error)
{
    if (pwrite_all(pack->fd, bytes, size, offset) < 0)
        return fail(error, ENOSPC, "cannot write %s: %m", pack->path);
    return 0;
}

static int write_header(struct pack *pack, struct error *error)
{
    pack->header.hash = hash_of(&pack->header);
    return pack_write(pack, 0, &pack->header, sizeof(pack->header), error);
}

static int open_direct(const struct pack *pack)
{
    AUTO_CLOSE int fd = open(pack->path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    struct stat ours, named;
    bool is_same = fd >= 0 && fstat(fd, &named) == 0 && fstat(pack->fd, &ours) == 0 &&
                   named.st_ino == ours.st_ino;
    return is_same ? take_fd(&fd) : -1;
}

int pack_open(const struct disk_quota *quota, uint64_t key, const char *source,
              struct pack **opened, struct error *error)
{
    AUTO(pack) struct pack *pack = malloc(sizeof(*pack));
    if (!pack)
        return fail_no_memory(error);
    *pack = (struct pack){.key = key,
                          .fd = -1,
                          .direct_fd = -1,
                          .header.magic = MAGIC,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    snprintf(pack->header.source, PACK_SOURCE_SIZE, "%s", source);
    if (quota->hold(quota, key, pack->path, error) < 0)
        return error->code;
    pack->quota = quota;
    if ((pack->fd = open(pack->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return fail(error, ENOSPC, "cannot write in %s: %m", quota->cache_dir);
    /* No read-ahead: the next copy in the pack is seldom the next one wanted. */
    posix_fadvise(pack->fd, 0, 0, POSIX_FADV_RANDOM);
    pack->direct_fd = open_direct(pack);
    *opened = TAKE(pack);
    return 0;
}

void pack_free(struct pack *pack)
{
    if (!pack)
        return;
    if (pack->quota)
        pack->quota->release(pack->quota, pack->key);
    close_fd(&pack->fd);
    close_fd(&pack->direct_fd);
    free(pack);
}

int pack_fd(const struct pack *pack, bool *is_direct)
{
    *is_direct = *is_direct && pack->direct_fd >= 0;
    return *is_direct ? pack->direct_fd : pack->fd;
}

bool pack_is_writable(const struct pack *pack)
{
    return pack->is_writable;
}

static struct list *read_list(int fd, struct pointer at)
{
    if (at.size < sizeof(struct list) || at.size > LONGEST_LIST)
        return NULL;
    AUTO_FREE struct list *list = malloc(at.size);
    bool is_sound = list && pread_all(fd, list, at.size, at.offset) == 0 &&
                    XXH3_64bits(list, at.size) == at.hash && list->previous.offset < at.offset;
    return is_sound ? TAKE(list) : NULL;
}

static bool read_news(struct pack *pack, const struct header *header,
                      bool (*take)(void *context, const struct pack_record *record), void *context)
{
    for (struct pointer at = header->last; at.offset > pack->header.last.offset;) {
        AUTO_FREE struct list *list = read_list(pack->fd, at);
        if (!list)
            return false;
        for (size_t i = (at.size - sizeof(*list)) / sizeof(*list->records); i-- > 0;) {
            if (!take(context, &list->records[i]))
                return false;
        }
        at = list->previous;
    }
    pack->header = *header;
    return true;
}

bool pack_catch_up(struct pack *pack, bool (*take)(void *context, const struct pack_record *record),
                   void *context)
{
    if (pack->is_writable)
        return true;
    struct stat status = {0};
    bool is_ours = flock(pack->fd, LOCK_EX | LOCK_NB) == 0 && fstat(pack->fd, &status) == 0 &&
                   status.st_nlink > 0;
    struct header header;
    /* Another process may be halfway through writing the header. */
    if (read_header(pack->fd, &header)
            ? !read_news(pack, &header, take, context)
            : is_ours && (status.st_size > 0 || write_header(pack, &(struct error){0}) < 0))
        return false;
    /* What lies past the last list was never published. */
    pthread_mutex_lock(&pack->lock);
    pack->end = MAX(pack->header.last.offset + pack->header.last.size, HEADER_ROOM);
    pack->size = pack->end;
    bool has_leftovers = is_ours && (uint64_t)status.st_size > pack->end;
    bool is_clean = !has_leftovers || ftruncate(pack->fd, (off_t)pack->end) == 0;
    pthread_mutex_unlock(&pack->lock);
    pack->is_writable = is_ours && is_clean;
    return is_clean;
}

bool pack_is_wasteful(const struct pack *pack, uint64_t files, uint64_t bytes)
{
    uint64_t list_bytes = 2 * files * (sizeof(struct list) + sizeof(struct pack_record));
    return pack->is_writable && pack->end > 2 * (HEADER_ROOM + list_bytes + bytes);
}

void pack_discard(struct pack *pack)
{
    struct stat status;
    if (flock(pack->fd, LOCK_EX | LOCK_NB) == 0 && fstat(pack->fd, &status) == 0 &&
        status.st_nlink > 0)
        unlink(pack->path);
    pack->is_writable = false;
}

/* In steps, as each takes a lock that other processes share. */
static int grow(struct pack *pack, uint64_t extra, struct error *error)
{
    uint64_t step = MAX(extra, MIN(pack->size / 8, LARGEST_STEP));
    int result = pack->quota->grow(pack->quota, pack->fd, pack->size + step, error);
    if (result < 0 && step > extra)
        result = pack->quota->grow(pack->quota, pack->fd, pack->size + (step = extra), error);
    if (result < 0)
        return result;
    /* Space that is written much later must count as used, since the quota may follow free space.
     */
    fallocate(pack->fd, 0, (off_t)pack->size, (off_t)step);
    pack->size += step;
    return 0;
}

int pack_reserve(struct pack *pack, uint64_t size, uint64_t *offset, struct error *error)
{
    pthread_mutex_lock(&pack->lock);
    uint64_t end = pack->end + size;
    int result = end > pack->size ? grow(pack, end - pack->size, error) : 0;
    if (result == 0) {
        *offset = pack->end;
        pack->end = end;
    }
    pthread_mutex_unlock(&pack->lock);
    return result;
}

int pack_publish(struct pack *pack, const struct pack_record *records, size_t count, uint64_t files,
                 struct error *error)
{
    struct pointer at = {.size = sizeof(struct list) + count * sizeof(*records)};
    AUTO_FREE struct list *list = malloc(at.size);
    if (!list)
        return fail_no_memory(error);
    list->previous = pack->header.last;
    memcpy(list->records, records, count * sizeof(*records));
    at.hash = XXH3_64bits(list, at.size);

    /* Outside the budget, or a full pack would lose its last copies. */
    pthread_mutex_lock(&pack->lock);
    at.offset = pack->end;
    pack->end += at.size;
    pack->size = MAX(pack->size, pack->end);
    pthread_mutex_unlock(&pack->lock);

    if (pack_write(pack, at.offset, list, at.size, error) < 0)
        return error->code;
    if (fdatasync(pack->fd) < 0)
        return fail(error, EIO, "cannot write %s: %m", pack->path);
    pack->header.last = at;
    pack->header.files = files;
    return write_header(pack, error);
}
