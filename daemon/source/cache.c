#include "source/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#define LOCK_RETRY_US 10000

/* Private, since names and unpacked shards are the user's data. */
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

int cache_locate(const struct source_request *request, const char *kind, uint64_t key,
                 struct cache_claim *claim, struct error *error)
{
    if (!request->cache_dir)
        return fail(error, ENOSPC, "the daemon has no cache folder");
    if (snprintf(claim->path, sizeof(claim->path), "%s/%s/%016" PRIx64, request->cache_dir, kind,
                 key) >= PATH_MAX)
        return fail(error, ENOSPC, "the cache folder's path is too long");
    return 0;
}

static int await_lock(const struct source_request *request, int fd, struct error *error)
{
    for (uint64_t seen = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; usleep(LOCK_RETRY_US)) {
        if (errno != EWOULDBLOCK)
            return fail(error, ENOSPC, "cannot lock a file in %s: %m", request->cache_dir);
        uint64_t count = seen;
        if (pread(fd, &count, sizeof(count), 0) != sizeof(count) || count < seen)
            count = seen;
        if (source_advance(request, count - seen, error) < 0)
            return error->code;
        seen = count;
    }
    return 0;
}

int cache_claim(const struct source_request *request, struct cache_claim *claim,
                struct error *error)
{
    char lock[sizeof(claim->temporary)];
    snprintf(lock, sizeof(lock), "%s.lock", claim->path);
    snprintf(claim->temporary, sizeof(claim->temporary), "%s.part", claim->path);
    if (cache_make_folders(lock) < 0 ||
        (claim->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return fail(error, ENOSPC, "cannot write in %s: %m", request->cache_dir);
    if (await_lock(request, claim->lock_fd, error) < 0)
        return error->code;
    /* One that is there was left by a process that died. */
    unlink(claim->temporary);
    if (ftruncate(claim->lock_fd, 0) < 0 ||
        (claim->fd = open(claim->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
        return fail(error, ENOSPC, "cannot write in %s: %m", request->cache_dir);
    return 0;
}

int cache_commit(struct cache_claim *claim, struct error *error)
{
    if (rename(claim->temporary, claim->path) < 0)
        return fail(error, ENOSPC, "cannot write %s: %m", claim->path);
    return 0;
}

void cache_claim_cleanup(struct cache_claim *claim)
{
    if (claim->fd >= 0)
        unlink(claim->temporary);
    close_fd(&claim->fd);
    close_fd(&claim->lock_fd);
}
