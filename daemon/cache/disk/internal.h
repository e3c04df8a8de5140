/* What disk_cache.c and quota.c share. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/disk_quota.h"

struct cache_request;

#define DRAFT_SUFFIX ".part"
#define SIDECAR_SUFFIX ".lock"

/*
 * A hold is a shared lock on one byte of locks/holds.<key % HOLD_FILES>, so a few descriptors hold
 * any number of entries, and a process that dies holds none. There are several files because the
 * kernel searches a file's locks one by one.
 */
#define HOLD_FILES 16

struct kind_rules {
    const char *folder;
    unsigned eighths;   /* of the quota: this kind grows only while the cache is below them */
    bool has_sidecar;   /* whose time is the last use; otherwise the entry's own time is */
    bool is_expendable; /* may be evicted even while it is held... */
    bool displaces;     /* ...for a kind with this set */
    bool spares_others; /* evicts only entries of its own kind */
    int full_errno;     /* when the quota is reached: EINVAL if a loader cannot do without it */
};

extern const struct kind_rules cache_kinds[]; /* by enum cache_kind */

struct disk_cache {
    struct disk_quota mirror;
    char *dir;
    uint64_t quota;
    int root_fd;

    pthread_mutex_t lock; /* guards the rest */
    void *holds;          /* a tsearch() tree */
    struct hold_file {
        int fd; /* open while `keys` is above 0 */
        size_t keys;
    } hold_files[HOLD_FILES];
};

/* The start of a file that is locked with cache_lock(). */
struct lock_header {
    uint64_t count;  /* progress in a sidecar; bytes in locks/total */
    char holder[88]; /* such as "process 12 on node3" */
};

/* How far the holder of an index's sidecar has come. The total is 0 if it is unknown. */
struct shared_progress {
    uint64_t done_bytes, total_bytes;
};

struct sidecar {
    struct lock_header header;
    struct shared_progress indexing;
    uint64_t unused[2];
    char source[1024]; /* only as long as its text */
};

/* Opens locks/<name>, and creates it if need be. */
int cache_open_lock_file(const struct disk_cache *cache, const char *name, struct error *error);
int cache_open_hold_file(const struct disk_cache *cache, uint64_t key, struct error *error);

/* fcntl() on the key's byte of its hold file. Returns -1 and sets errno, or else the lock's type.
 */
int cache_lock_key(int fd, int command, short type, uint64_t key);

/*
 * Takes an exclusive lock on a file and signs it. While it waits, the stream's notes name the
 * holder. If the file is a sidecar, the holder's progress is the request's too.
 */
int cache_lock(const struct cache_request *request, int fd, const char *path, bool is_sidecar,
               struct error *error);
