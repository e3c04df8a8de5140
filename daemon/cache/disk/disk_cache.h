/*
 * The disk cache: all that feedd keeps in the cache folder, under one quota that every process
 * which uses the folder shares. Any thread.
 *
 * An entry is a file or folder, <kind>/<name>, whose name ends in its key as 16 hex digits. Beside
 * it may lie <name>.part, its draft, and <name>.lock, its sidecar. An entry that nobody holds may
 * be evicted at any time. The Python package's _cache_folder.py follows the same rules.
 *
 * Unless stated, calls block, and fail with -ENOSPC if the cache cannot be used.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/byte_progress.h"
#include "base/disk_quota.h"
#include "common/cleanup.h"
#include "common/draft.h"

enum cache_kind {
    CACHE_INDEXES,
    CACHE_SHARDS,
    CACHE_SEEK_TABLES,
    CACHE_JPEG_COPIES,
    CACHE_STAGED,
    CACHE_TEXT,
    CACHE_MANIFESTS,
    CACHE_KINDS
};

struct disk_cache;

/* Creates no file. A `quota` of 0 is the default: half of the space that the cache could have. */
int disk_cache_new(const char *dir, uint64_t quota, struct disk_cache **created,
                   struct error *error);
void disk_cache_free(struct disk_cache *cache);
DEFINE_AUTO(disk_cache)

const char *disk_cache_dir(const struct disk_cache *cache);

/* The folder that the paths of entries start from. */
int disk_cache_root_fd(const struct disk_cache *cache);
const struct disk_quota *disk_cache_mirror_quota(const struct disk_cache *cache);

/* Makes the private folders above a file. Returns -1 and sets errno if it cannot. */
int cache_make_folders(char *path);

struct cache_request {
    struct disk_cache *cache;     /* NULL if there is none */
    _Atomic uint64_t *progress;   /* counts up while work moves; may be NULL */
    const atomic_bool *cancelled; /* may be NULL */
    bool never_waits;             /* calls fail with -EAGAIN at a lock that is taken */
    struct byte_progress *bytes;  /* may be NULL */
};

/* Adds to the progress. Fails with -ECANCELED. */
int cache_advance(const struct cache_request *request, uint64_t count, struct error *error);

/* Whether the entry exists at this moment. */
bool cache_has(const struct disk_cache *cache, enum cache_kind kind, uint64_t key);

/* Starts zeroed. Holds an entry, which need not exist yet. */
struct cache_entry {
    struct disk_cache *cache;
    enum cache_kind kind;
    uint64_t key;
    char *path;
};

/* Keeps the entry from eviction until the cleanup, which marks it as just used. */
int cache_hold(const struct cache_request *request, enum cache_kind kind, uint64_t key,
               struct cache_entry *entry, struct error *error);
void cache_entry_cleanup(struct cache_entry *entry);

/* Counts `extra` more bytes for an entry of this kind, evicting unused entries if need be. */
int cache_reserve(const struct cache_request *request, enum cache_kind kind, uint64_t extra,
                  struct error *error);

/* The same, and lengthens the file to `size` unless it is longer. */
int cache_grow(const struct cache_request *request, enum cache_kind kind, int fd, uint64_t size,
               struct error *error);

/* Evicts down to the quota if the Python package has added an entry. Does not wait for locks. */
void cache_trim(struct disk_cache *cache);

/* The right to make one entry, against all other threads and processes. */
struct cache_claim {
    const struct cache_request *request;
    enum cache_kind kind;
    int sidecar_fd;
    struct draft draft;
};

#define CACHE_CLAIM_INIT {.sidecar_fd = -1}

/*
 * Waits for whoever is making the entry, so look for the entry again afterwards. `source` is for
 * listings. Also fails with -ECANCELED.
 */
int cache_claim(const struct cache_request *request, const struct cache_entry *entry,
                const char *source, struct cache_claim *claim, struct error *error);

/* Passes the request's progress on to those who wait for the entry. */
void cache_share_progress(const struct cache_claim *claim);

/* cache_grow() for the draft. Also shares the progress. */
int cache_grow_draft(const struct cache_claim *claim, uint64_t size, struct error *error);
int cache_publish(struct cache_claim *claim, struct error *error);
void cache_claim_cleanup(struct cache_claim *claim);

struct scanned_entry {
    enum cache_kind kind;
    const char *kind_name, *source;
    uint64_t key, size;
    int fd; /* -1 if it is not published yet */
    bool is_held, was_removed;
};

struct cache_scan {
    bool (*removes)(void *context, uint64_t key); /* if nobody holds the entry */
    int (*visit)(void *context, const struct scanned_entry *entry, struct error *error);
    void *context;
    uint64_t quota; /* output */
};

/* Visits every entry, the least recently used first. */
int cache_scan(struct disk_cache *cache, struct cache_scan *scan, struct error *error);
