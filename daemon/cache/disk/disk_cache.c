/* Holds, locks and claims. */
#include "cache/disk/disk_cache.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/activity_log.h"
#include "cache/disk/internal.h"
#include "common/io.h"
#include "common/text.h"
#include "common/util.h"

#define FIRST_PAUSE_US 50
#define LONGEST_PAUSE_US 10000

static_assert(offsetof(struct sidecar, source) == 128, "as in _cache_folder.py");

const struct kind_rules cache_kinds[CACHE_KINDS] = {
    [CACHE_INDEXES] = {"indexes", 8, .has_sidecar = true, .displaces = true, .full_errno = ENOSPC},
    [CACHE_SHARDS] = {"shards", 8, .has_sidecar = true, .displaces = true, .full_errno = EINVAL},
    [CACHE_SEEK_TABLES] = {"seek", 8, .is_expendable = true, .full_errno = ENOSPC},
    /* A byte of these saves far less time than a byte of seek tables, so they leave room. */
    [CACHE_JPEG_COPIES] = {"jpeg", 6, .is_expendable = true, .spares_others = true,
                           .full_errno = ENOSPC},
    [CACHE_STAGED] = {"staged", 7, .full_errno = ENOSPC},
    /* The Python package makes and holds these. */
    [CACHE_TEXT] = {"text", 8, .has_sidecar = true, .full_errno = ENOSPC},
    [CACHE_MANIFESTS] = {"manifests", 8, .has_sidecar = true, .full_errno = ENOSPC},
};

int cache_make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool made = mkdir(path, 0700) == 0 || errno == EEXIST;
        *slash = '/';
        if (!made)
            return -1;
    }
    return 0;
}

static int open_or_create(const struct disk_cache *cache, char *path, struct error *error)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 && cache_make_folders(path) == 0)
        fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? fail(error, ENOSPC, "cannot write in %s: %m", cache->dir) : fd;
}

int cache_open_lock_file(const struct disk_cache *cache, const char *name, struct error *error)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof(path), "%s/locks/%s", cache->dir, name) >= PATH_MAX)
        return fail(error, ENOSPC, "the cache folder's path is too long");
    return open_or_create(cache, path, error);
}

int cache_open_hold_file(const struct disk_cache *cache, uint64_t key, struct error *error)
{
    char name[16];
    snprintf(name, sizeof(name), "holds.%u", (unsigned)(key % HOLD_FILES));
    return cache_open_lock_file(cache, name, error);
}

int cache_lock_key(int fd, int command, short type, uint64_t key)
{
    struct flock lock = {.l_type = type, .l_start = (off_t)(key / HOLD_FILES), .l_len = 1};
    return fcntl(fd, command, &lock) < 0 ? -1 : lock.l_type;
}

int cache_advance(const struct cache_request *request, uint64_t count, struct error *error)
{
    if (request->progress)
        *request->progress += count;
    if (request->cancelled && *request->cancelled)
        return fail(error, ECANCELED, "the client has gone");
    return 0;
}

/* Holds are counted here, as the kernel merges all the locks that one descriptor has on a byte. */
struct hold {
    uint64_t key;
    size_t count;
};

static int by_key(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void unlock_key(struct disk_cache *cache, uint64_t key)
{
    struct hold_file *file = &cache->hold_files[key % HOLD_FILES];
    if (--file->keys == 0)
        close_fd(&file->fd);
    else
        cache_lock_key(file->fd, F_OFD_SETLK, F_UNLCK, key);
}

/* With the mutex. Fails with -EAGAIN while the entry is being evicted. */
static int add_hold(struct disk_cache *cache, uint64_t key, struct error *error)
{
    struct hold **known = tfind(&key, &cache->holds, by_key);
    if (known) {
        (*known)->count++;
        return 0;
    }
    struct hold_file *file = &cache->hold_files[key % HOLD_FILES];
    if (file->keys == 0 && (file->fd = cache_open_hold_file(cache, key, error)) < 0)
        return error->code;
    file->keys++;
    AUTO_FREE struct hold *hold = malloc(sizeof(*hold));
    if (hold)
        *hold = (struct hold){key, 1};
    int result = 0;
    if (cache_lock_key(file->fd, F_OFD_SETLK, F_RDLCK, key) < 0)
        result = fail(error, errno == EAGAIN ? EAGAIN : ENOSPC, "cannot lock a file in %s: %m",
                      cache->dir);
    else if (!hold || !tsearch(hold, &cache->holds, by_key))
        result = fail_no_memory(error);
    if (result < 0)
        unlock_key(cache, key);
    else
        hold = NULL;
    return result;
}

static void remove_hold(struct disk_cache *cache, uint64_t key)
{
    pthread_mutex_lock(&cache->lock);
    struct hold *hold = *(struct hold **)tfind(&key, &cache->holds, by_key);
    if (--hold->count == 0) {
        tdelete(&key, &cache->holds, by_key);
        free(hold);
        unlock_key(cache, key);
    }
    pthread_mutex_unlock(&cache->lock);
}

/* False if the path is too long to take a suffix. */
static bool path_of(const struct disk_cache *cache, enum cache_kind kind, uint64_t key,
                    const char *suffix, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/%s/%016" PRIx64 "%s", cache->dir, cache_kinds[kind].folder,
                    key, suffix) < PATH_MAX - (int)sizeof(SIDECAR_SUFFIX);
}

bool cache_has(const struct disk_cache *cache, enum cache_kind kind, uint64_t key)
{
    char path[PATH_MAX];
    return path_of(cache, kind, key, "", path) && access(path, F_OK) == 0;
}

static void mark_used(const struct disk_cache *cache, enum cache_kind kind, uint64_t key)
{
    char path[PATH_MAX];
    path_of(cache, kind, key, cache_kinds[kind].has_sidecar ? SIDECAR_SUFFIX : "", path);
    utimensat(AT_FDCWD, path, NULL, 0);
}

static int hold_key(const struct cache_request *request, enum cache_kind kind, uint64_t key,
                    char path[PATH_MAX], struct error *error)
{
    struct disk_cache *cache = request->cache;
    if (!cache)
        return fail(error, ENOSPC, "the daemon has no cache folder");
    if (!path_of(cache, kind, key, "", path))
        return fail(error, ENOSPC, "the cache folder's path is too long");
    mark_used(cache, kind, key); /* now too, in case the process is killed */
    for (;; usleep(LONGEST_PAUSE_US)) {
        pthread_mutex_lock(&cache->lock);
        int result = add_hold(cache, key, error);
        pthread_mutex_unlock(&cache->lock);
        if (result != -EAGAIN || request->never_waits ||
            (result = cache_advance(request, 0, error)) < 0)
            return result;
        note_opening(path);
    }
}

static void release_key(struct disk_cache *cache, enum cache_kind kind, uint64_t key)
{
    mark_used(cache, kind, key);
    remove_hold(cache, key);
}

int cache_hold(const struct cache_request *request, enum cache_kind kind, uint64_t key,
               struct cache_entry *entry, struct error *error)
{
    char path[PATH_MAX];
    if (hold_key(request, kind, key, path, error) < 0)
        return error->code;
    *entry = (struct cache_entry){request->cache, kind, key, strdup(path)};
    if (entry->path)
        return 0;
    cache_entry_cleanup(entry);
    return fail_no_memory(error);
}

void cache_entry_cleanup(struct cache_entry *entry)
{
    if (entry->cache)
        release_key(TAKE(entry->cache), entry->kind, entry->key);
    free(TAKE(entry->path));
}

static struct lock_header note_holder(int fd, const char *path)
{
    struct lock_header header = {0};
    char note[PATH_MAX + 128];
    bool is_signed = pread(fd, &header, sizeof(header), 0) == sizeof(header) && *header.holder;
    snprintf(note, sizeof(note), "%s, which is locked by %.*s", path, (int)sizeof(header.holder),
             is_signed ? header.holder : "another process");
    note_opening(note);
    return header;
}

static void follow_indexing(const struct cache_request *request, int sidecar_fd)
{
    struct shared_progress shared;
    if (pread(sidecar_fd, &shared, sizeof(shared), offsetof(struct sidecar, indexing)) ==
            sizeof(shared) &&
        shared.total_bytes)
        byte_progress_set(request->bytes, "indexing", shared.done_bytes, shared.total_bytes);
}

int cache_lock(const struct cache_request *request, int fd, const char *path, bool is_sidecar,
               struct error *error)
{
    uint64_t seen = 0;
    for (unsigned pause = FIRST_PAUSE_US; flock(fd, LOCK_EX | LOCK_NB) < 0;
         pause = MIN(2 * pause, LONGEST_PAUSE_US)) {
        if (errno != EAGAIN || request->never_waits)
            return fail(error, errno == EAGAIN ? EAGAIN : ENOSPC, "cannot lock %s: %m", path);
        struct lock_header header = note_holder(fd, path);
        uint64_t count = is_sidecar ? header.count : 0;
        if (count > seen)
            follow_indexing(request, fd);
        if (cache_advance(request, count > seen ? count - seen : 0, error) < 0)
            return error->code;
        seen = count;
        usleep(pause);
    }
    note_opening(path);
    struct lock_header header = {0};
    struct utsname system = {0};
    uname(&system);
    snprintf(header.holder, sizeof(header.holder), "process %d on %s", getpid(), system.nodename);
    size_t start = is_sidecar ? 0 : offsetof(struct lock_header, holder);
    /* A full disk must not fail this, since eviction needs the lock. */
    pwrite_all(fd, (char *)&header + start, sizeof(header) - start, start);
    return 0;
}

static int open_sidecar(const struct cache_entry *entry, struct error *error)
{
    char path[PATH_MAX];
    path_of(entry->cache, entry->kind, entry->key, SIDECAR_SUFFIX, path);
    return open_or_create(entry->cache, path, error);
}

/* A full or read-only disk is one case to callers, who can often do without the cache. */
static int as_unusable(struct error *error)
{
    return error->code == -ENOMEM ? error->code : (error->code = -ENOSPC);
}

int cache_claim(const struct cache_request *request, const struct cache_entry *entry,
                const char *source, struct cache_claim *claim, struct error *error)
{
    *claim = (struct cache_claim){request, entry->kind, .sidecar_fd = open_sidecar(entry, error)};
    if (claim->sidecar_fd < 0 ||
        cache_lock(request, claim->sidecar_fd, entry->path, true, error) < 0)
        return error->code;
    pwrite_all(claim->sidecar_fd, source, strlen(source) + 1, offsetof(struct sidecar, source));
    char abandoned[PATH_MAX]; /* by a process that died */
    path_of(entry->cache, entry->kind, entry->key, DRAFT_SUFFIX, abandoned);
    unlink(abandoned);
    if (draft_create(&claim->draft, entry->path, DRAFT_SUFFIX, 0600, error) < 0)
        return as_unusable(error);
    return 0;
}

void cache_share_progress(const struct cache_claim *claim)
{
    const struct cache_request *request = claim->request;
    /* Other kinds are made many at once, so one entry's holder has no total to share. */
    if (claim->kind == CACHE_INDEXES && request->bytes) {
        struct shared_progress shared = {request->bytes->done, request->bytes->total};
        pwrite_all(claim->sidecar_fd, &shared, sizeof(shared), offsetof(struct sidecar, indexing));
    }
    uint64_t progress = request->progress ? *request->progress : 0;
    pwrite_all(claim->sidecar_fd, &progress, sizeof(progress), 0);
}

int cache_grow_draft(const struct cache_claim *claim, uint64_t size, struct error *error)
{
    cache_share_progress(claim);
    return cache_grow(claim->request, claim->kind, claim->draft.fd, size, error);
}

int cache_publish(struct cache_claim *claim, struct error *error)
{
    return draft_publish(&claim->draft, error) < 0 ? as_unusable(error) : 0;
}

void cache_claim_cleanup(struct cache_claim *claim)
{
    draft_cleanup(&claim->draft);
    close_fd(&claim->sidecar_fd);
}

static struct disk_cache *cache_of(const struct disk_quota *quota)
{
    return CONTAINER_OF(quota, struct disk_cache, mirror);
}

static int hold_pack(const struct disk_quota *quota, uint64_t key, char path[PATH_MAX],
                     struct error *error)
{
    if (hold_key(&(struct cache_request){.cache = cache_of(quota)}, CACHE_STAGED, key, path,
                 error) < 0)
        return error->code;
    cache_make_folders(path); /* if this fails, so does opening the pack */
    return 0;
}

static void release_pack(const struct disk_quota *quota, uint64_t key)
{
    release_key(cache_of(quota), CACHE_STAGED, key);
}

static int grow_pack(const struct disk_quota *quota, int fd, uint64_t size, struct error *error)
{
    return cache_grow(&(struct cache_request){.cache = cache_of(quota)}, CACHE_STAGED, fd, size,
                      error);
}

int disk_cache_new(const char *dir, uint64_t quota, struct disk_cache **created,
                   struct error *error)
{
    AUTO_FREE struct disk_cache *cache = malloc(sizeof(*cache));
    AUTO_FREE char *copy = strdup(dir);
    if (!cache || !copy)
        return fail_no_memory(error);
    /* A tenant's cache can be reached only from the working directory. */
    int root_fd = open(*dir == '/' ? "/" : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return fail(error, errno, "cannot open the root folder: %m");
    struct disk_quota mirror = {copy, hold_pack, release_pack, grow_pack};
    *cache =
        (struct disk_cache){mirror, TAKE(copy), quota, root_fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    *created = TAKE(cache);
    return 0;
}

void disk_cache_free(struct disk_cache *cache)
{
    if (!cache)
        return;
    close_fd(&cache->root_fd);
    free(cache->dir);
    free(cache);
}

const char *disk_cache_dir(const struct disk_cache *cache)
{
    return cache->dir;
}

int disk_cache_root_fd(const struct disk_cache *cache)
{
    return cache->root_fd;
}

const struct disk_quota *disk_cache_mirror_quota(const struct disk_cache *cache)
{
    return &cache->mirror;
}
