/* Counts the cache folder's entries, and evicts them. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "cache/disk/disk_cache.h"
#include "cache/disk/internal.h"
#include "common/io.h"
#include "common/list.h"
#include "common/util.h"

#define KEY_DIGITS 16
#define FOUR_DIGITS "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define KEY_PATTERN FOUR_DIGITS FOUR_DIGITS FOUR_DIGITS FOUR_DIGITS
#define NAME_SIZE 64
#define FILE_NAME_SIZE (NAME_SIZE + sizeof(SIDECAR_SUFFIX))

/* Eviction frees this fraction of the quota more than it must, to put off the next listing. */
#define SLACK_DIVISOR 16

#define FIRST_PAUSE_US 12500
#define LAST_PAUSE_US 800000

struct entry {
    enum cache_kind kind;
    char name[NAME_SIZE];
    uint64_t key, size, last_used;
    int folder_fd;
    bool has_content; /* and not just a sidecar */
};

struct listing {
    const struct disk_cache *cache;
    DIR *folders[CACHE_KINDS];
    struct entry *entries;
    size_t count, capacity;
    uint64_t used;
};

static void listing_cleanup(struct listing *listing)
{
    for (enum cache_kind kind = 0; kind < CACHE_KINDS; kind++)
        if (listing->folders[kind])
            closedir(listing->folders[kind]);
    free(listing->entries);
}

static const char *file_name(const struct entry *entry, const char *suffix,
                             char name[FILE_NAME_SIZE])
{
    snprintf(name, FILE_NAME_SIZE, "%s%s", entry->name, suffix);
    return name;
}

/* Exact, since a user may choose a cache folder that has their own shards/ or text/ in it. */
static bool is_entry_name(enum cache_kind kind, const char *name)
{
    switch (kind) {
    case CACHE_TEXT:
        return fnmatch("v[0-9]*-" KEY_PATTERN KEY_PATTERN, name, 0) == 0;
    case CACHE_MANIFESTS:
        /* Earlier releases left CSV files, which must be evicted too. */
        return fnmatch(KEY_PATTERN KEY_PATTERN ".files", name, 0) == 0 ||
               fnmatch(KEY_PATTERN KEY_PATTERN ".rows", name, 0) == 0 ||
               fnmatch(KEY_PATTERN KEY_PATTERN ".csv", name, 0) == 0 ||
               fnmatch(KEY_PATTERN KEY_PATTERN ".draft", name, 0) == 0;
    default:
        return fnmatch(KEY_PATTERN, name, 0) == 0;
    }
}

/* Sets the name and key of the entry that a file belongs to. False if the file is not feedd's. */
static bool parse_name(const char *file, struct entry *entry)
{
    const char *suffix = strrchr(file, '.');
    bool is_beside =
        suffix && (strcmp(suffix, DRAFT_SUFFIX) == 0 || strcmp(suffix, SIDECAR_SUFFIX) == 0);
    size_t length = is_beside ? (size_t)(suffix - file) : strlen(file);
    if (length >= NAME_SIZE)
        return false;
    memcpy(entry->name, file, length);
    size_t key_end = strcspn(entry->name, ".");
    if (key_end < KEY_DIGITS || !is_entry_name(entry->kind, entry->name))
        return false;
    entry->key = strtoull(entry->name + key_end - KEY_DIGITS, NULL, 16);
    return true;
}

/* The bytes in an entry that is a folder, which has no folders in it. */
static uint64_t visit_folder(const struct entry *entry, bool removes)
{
    AUTO_CLOSE int fd =
        openat(entry->folder_fd, entry->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return 0;
    int folder_fd = take_fd(&fd);
    uint64_t size = 0;
    struct stat status;
    for (const struct dirent *file; (file = readdir(folder));) {
        if (fstatat(folder_fd, file->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            S_ISDIR(status.st_mode))
            continue;
        size += (uint64_t)status.st_size;
        if (removes)
            unlinkat(folder_fd, file->d_name, 0);
    }
    closedir(folder);
    return size;
}

/* The draft comes first, so that one which is being renamed is not missed. */
static void measure(struct entry *entry)
{
    char name[FILE_NAME_SIZE];
    struct stat status;
    if (fstatat(entry->folder_fd, file_name(entry, DRAFT_SUFFIX, name), &status, 0) == 0) {
        entry->size = (uint64_t)status.st_size;
        entry->has_content = true;
    }
    if (fstatat(entry->folder_fd, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return; /* an abandoned draft or sidecar is the first to be evicted */
    if (S_ISDIR(status.st_mode) && entry->kind != CACHE_TEXT)
        return; /* the user's */
    entry->size += S_ISDIR(status.st_mode) ? visit_folder(entry, false) : (uint64_t)status.st_size;
    entry->has_content = true;
    entry->last_used = nanoseconds_of(status.st_mtim);
    if (fstatat(entry->folder_fd, file_name(entry, SIDECAR_SUFFIX, name), &status, 0) == 0)
        entry->last_used = nanoseconds_of(status.st_mtim);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct entry *)left)->name, ((const struct entry *)right)->name);
}

static int by_last_use(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return (a->last_used > b->last_used) - (a->last_used < b->last_used);
}

static int list_kind(struct listing *listing, enum cache_kind kind, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", listing->cache->dir, cache_kinds[kind].folder);
    DIR *folder = listing->folders[kind] = opendir(path);
    if (!folder)
        return errno == ENOENT ? 0 : fail(error, ENOSPC, "cannot list %s: %m", path);
    size_t first = listing->count, end = first;
    for (const struct dirent *file; (file = readdir(folder));) {
        struct entry entry = {kind, .folder_fd = dirfd(folder)};
        if (!parse_name(file->d_name, &entry))
            continue;
        if (array_reserve(&listing->entries, &listing->capacity, end + 1, sizeof(entry)) < 0)
            return fail_no_memory(error);
        listing->entries[end++] = entry;
    }
    /* Up to three files have named each entry. */
    struct entry *entries = listing->entries;
    if (end > first)
        qsort(entries + first, end - first, sizeof(*entries), by_name);
    for (size_t i = first; i < end; i++) {
        if (i + 1 < end && by_name(&entries[i], &entries[i + 1]) == 0)
            continue;
        measure(&entries[i]);
        listing->used += entries[i].size;
        entries[listing->count++] = entries[i];
    }
    return 0;
}

static int list_all(struct listing *listing, struct error *error)
{
    for (enum cache_kind kind = 0; kind < CACHE_KINDS; kind++) {
        if (list_kind(listing, kind, error) < 0)
            return error->code;
    }
    if (listing->count > 1)
        qsort(listing->entries, listing->count, sizeof(struct entry), by_last_use);
    return 0;
}

static bool is_held(const struct disk_cache *cache, const struct entry *entry)
{
    AUTO_CLOSE int fd = cache_open_hold_file(cache, entry->key, &(struct error){0});
    return fd < 0 || cache_lock_key(fd, F_OFD_GETLK, F_WRLCK, entry->key) != F_UNLCK;
}

/* False if the entry is held, or cannot be removed. */
static bool evict(const struct disk_cache *cache, const struct entry *entry)
{
    AUTO_CLOSE int fd = cache_open_hold_file(cache, entry->key, &(struct error){0});
    if (fd < 0 || cache_lock_key(fd, F_OFD_SETLK, F_WRLCK, entry->key) < 0)
        return false;
    char name[FILE_NAME_SIZE];
    unlinkat(entry->folder_fd, file_name(entry, DRAFT_SUFFIX, name), 0);
    /* Nobody has the sidecar locked, since an entry is held before it is claimed. */
    unlinkat(entry->folder_fd, file_name(entry, SIDECAR_SUFFIX, name), 0);
    if (unlinkat(entry->folder_fd, entry->name, 0) == 0 || errno == ENOENT)
        return true;
    if (entry->kind != CACHE_TEXT)
        return false;
    visit_folder(entry, true);
    return unlinkat(entry->folder_fd, entry->name, AT_REMOVEDIR) == 0;
}

/* Empties the file first, since those who have it open would keep its blocks. */
static bool evict_held(const struct entry *entry)
{
    AUTO_CLOSE int fd = openat(entry->folder_fd, entry->name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return fd >= 0 && unlinkat(entry->folder_fd, entry->name, 0) == 0;
}

/* `fd` is any file in the cache folder. */
static uint64_t whole_quota(const struct disk_cache *cache, int fd, uint64_t used)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) < 0 || disk.f_blocks == 0)
        return cache->quota ?: UINT64_MAX;
    uint64_t space = disk.f_bavail * disk.f_frsize + used;
    /* A disk that fills up must cause evictions, as a quota that is reached does. */
    return cache->quota ? MIN(cache->quota, space - space / 16) : space / 2;
}

static uint64_t share_of(uint64_t quota, enum cache_kind kind)
{
    return quota - quota / 8 * (8 - cache_kinds[kind].eighths);
}

/* Evicts for an entry of `kind` until at most `target` bytes are used, if it can. */
static void evict_to(struct listing *listing, uint64_t target, uint64_t slack, enum cache_kind kind)
{
    const struct kind_rules *rules = &cache_kinds[kind];
    uint64_t needed = 0; /* held, and not expendable */
    for (size_t i = 0; i < listing->count && listing->used + slack > target; i++) {
        struct entry *entry = &listing->entries[i];
        if (rules->spares_others && entry->kind != kind)
            continue;
        if (listing->used <= target && entry->size > slack)
            return; /* too valuable to evict for slack alone */
        if (evict(listing->cache, entry)) {
            listing->used -= entry->size;
            entry->size = 0;
        } else if (!cache_kinds[entry->kind].is_expendable) {
            needed += entry->size;
        }
    }
    for (size_t i = 0; rules->displaces && needed <= target && i < listing->count; i++) {
        const struct entry *entry = &listing->entries[i];
        if (listing->used > target && cache_kinds[entry->kind].is_expendable && evict_held(entry))
            listing->used -= entry->size;
    }
}

static int fail_full(const struct disk_cache *cache, enum cache_kind kind, uint64_t quota,
                     uint64_t extra, struct error *error)
{
    uint64_t share = share_of(quota, kind);
    char subject[64] = "the files in use need";
    if (extra > share)
        snprintf(subject, sizeof(subject), "a file of %.1f MiB is", (double)extra / MIB);
    return fail(error, cache_kinds[kind].full_errno,
                "%s more than the %.1f MiB that %s may hold: %s, or move feedd's --cache-dir",
                subject, (double)share / MIB, cache->dir,
                quota == cache->quota ? "raise --cache-size"
                : cache->quota        ? "free space on its disk"
                                      : "free space on its disk, set --cache-size");
}

/*
 * locks/total saves listing the folder for each write. Removals do not lower it, so it errs high.
 * It is 1 more than the bytes in use, or 0 if they must be counted.
 */
static uint64_t read_total(int total_fd)
{
    uint64_t total;
    return pread(total_fd, &total, sizeof(total), 0) == sizeof(total) && total < INT64_MAX ? total
                                                                                           : 0;
}

static int write_total(const struct disk_cache *cache, int total_fd, uint64_t used,
                       struct error *error)
{
    if (pwrite_all(total_fd, &(uint64_t){used + 1}, sizeof(used), 0) < 0)
        return fail(error, ENOSPC, "cannot write in %s: %m", cache->dir);
    return 0;
}

static int add_to_total(const struct disk_cache *cache, int total_fd, enum cache_kind kind,
                        uint64_t extra, struct error *error)
{
    uint64_t total = read_total(total_fd), used = total - 1;
    if (total && used + extra <= share_of(whole_quota(cache, total_fd, used), kind))
        return write_total(cache, total_fd, used + extra, error);

    AUTO(listing) struct listing listing = {.cache = cache};
    if (list_all(&listing, error) < 0)
        return error->code;
    uint64_t quota = whole_quota(cache, total_fd, listing.used), share = share_of(quota, kind);
    if (extra <= share && listing.used + extra > share)
        evict_to(&listing, share - extra, share / SLACK_DIVISOR, kind);
    bool fits = listing.used + extra <= share;
    int result = write_total(cache, total_fd, listing.used + (fits ? extra : 0), error);
    return fits ? result : fail_full(cache, kind, quota, extra, error);
}

static int lock_total(const struct cache_request *request, struct error *error)
{
    AUTO_CLOSE int fd = cache_open_lock_file(request->cache, "total", error);
    if (fd < 0 || cache_lock(request, fd, request->cache->dir, false, error) < 0)
        return error->code;
    return take_fd(&fd);
}

int cache_reserve(const struct cache_request *request, enum cache_kind kind, uint64_t extra,
                  struct error *error)
{
    AUTO_CLOSE int total_fd = lock_total(request, error);
    return total_fd < 0 ? total_fd : add_to_total(request->cache, total_fd, kind, extra, error);
}

static int try_grow(const struct cache_request *request, enum cache_kind kind, int fd,
                    uint64_t size, struct error *error)
{
    AUTO_CLOSE int total_fd = lock_total(request, error);
    if (total_fd < 0)
        return total_fd;
    struct stat status;
    if (fstat(fd, &status) == 0) {
        if (size <= (uint64_t)status.st_size)
            return 0;
        uint64_t extra = size - (uint64_t)status.st_size;
        if (add_to_total(request->cache, total_fd, kind, extra, error) < 0)
            return error->code;
        if (ftruncate(fd, (off_t)size) == 0)
            return 0;
    }
    return fail(error, ENOSPC, "cannot write in %s: %m", request->cache->dir);
}

/* A loader's holds end a little after it closes, so wait a second before failing the next one. */
int cache_grow(const struct cache_request *request, enum cache_kind kind, int fd, uint64_t size,
               struct error *error)
{
    for (unsigned pause = FIRST_PAUSE_US;; pause *= 4) {
        int result = try_grow(request, kind, fd, size, error);
        if (result != -EINVAL || request->never_waits || pause > LAST_PAUSE_US)
            return result;
        usleep(pause);
        error->code = 0;
    }
}

void cache_trim(struct disk_cache *cache)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/locks/total", cache->dir);
    struct stat status;
    if (stat(path, &status) < 0 || status.st_size > 0)
        return;
    struct cache_request request = {cache, .never_waits = true};
    cache_reserve(&request, CACHE_TEXT, 0, &(struct error){0});
}

static void read_sidecar(const struct entry *entry, struct sidecar *sidecar)
{
    char name[FILE_NAME_SIZE];
    AUTO_CLOSE int fd =
        openat(entry->folder_fd, file_name(entry, SIDECAR_SUFFIX, name), O_RDONLY | O_CLOEXEC);
    *sidecar = (struct sidecar){0};
    if (fd >= 0 && pread(fd, sidecar, sizeof(*sidecar), 0) > 0)
        sidecar->source[sizeof(sidecar->source) - 1] = '\0';
}

int cache_scan(struct disk_cache *cache, struct cache_scan *scan, struct error *error)
{
    AUTO(listing) struct listing listing = {.cache = cache};
    AUTO_CLOSE int total_fd = cache_open_lock_file(cache, "total", error);
    if (total_fd < 0 || list_all(&listing, error) < 0)
        return error->code;
    scan->quota = whole_quota(cache, total_fd, listing.used);
    for (size_t i = 0; i < listing.count; i++) {
        const struct entry *entry = &listing.entries[i];
        struct sidecar sidecar;
        read_sidecar(entry, &sidecar);
        AUTO_CLOSE int fd = openat(entry->folder_fd, entry->name, O_RDONLY | O_CLOEXEC);
        struct scanned_entry found = {
            entry->kind, cache_kinds[entry->kind].folder, sidecar.source, entry->key, entry->size,
            fd,          .is_held = is_held(cache, entry)};
        found.was_removed = scan->removes(scan->context, entry->key) && evict(cache, entry);
        if (entry->has_content && scan->visit(scan->context, &found, error) < 0)
            return error->code;
    }
    return 0;
}
