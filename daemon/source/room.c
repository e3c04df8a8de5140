#include "source/room.h"

#include <fcntl.h>
#include <inttypes.h>

#include "cache/disk/internal.h"

static uint64_t quota;
static struct disk_cache *shared;

void room_set_budget(uint64_t bytes)
{
    quota = bytes;
}

struct disk_cache *disk_cache_at(const char *cache_dir)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    for (unsigned tries = 0; cache_dir && !shared && tries < 2; tries++)
        disk_cache_new(cache_dir, quota, &shared, &(struct error){0});
    pthread_mutex_unlock(&lock);
    return cache_dir ? shared : NULL;
}

struct cache_request source_cache_request(const struct source_request *request)
{
    return (struct cache_request){disk_cache_at(request->cache_dir), &request->progress->files,
                                  .cancelled = &request->progress->cancelled};
}

int room_open_holds(const char *cache_dir, struct error *error)
{
    struct disk_cache *cache = disk_cache_at(cache_dir);
    return cache ? cache_open_hold_file(cache, 0, error) : fail_no_memory(error);
}

int room_hold(int holds_fd, uint64_t key, struct error *error)
{
    AUTO_CLOSE int fd = cache_open_hold_file(shared, key, error);
    if (fd < 0 || dup3(fd, holds_fd, O_CLOEXEC) < 0 ||
        cache_lock_key(fd, F_OFD_SETLKW, F_RDLCK, key) < 0)
        return fail(error, ENOSPC, "cannot lock a file in the cache folder: %m");
    return 0;
}

int room_grow_staged(const char *cache_dir, int fd, uint64_t size, uint64_t extra,
                     struct error *error)
{
    return cache_grow(&(struct cache_request){.cache = shared}, CACHE_STAGED, fd, size + extra,
                      error);
}

int cache_locate(const struct source_request *request, const char *kind, uint64_t key,
                 struct cache_claim *claim, struct error *error)
{
    snprintf(claim->path, PATH_MAX, "%s/%s/%016" PRIx64, request->cache_dir, kind, key);
    return 0;
}
