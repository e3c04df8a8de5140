/*
 * Answers "has this file changed?" for every index, seek table, copy and cache entry. Only this
 * header looks inside a version; other code stores versions, and hashes or compares their keys.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "common/util.h"

/* Lustre and sshfs keep whole seconds, and FAT even ones. */
#define WHOLE_SECONDS_TICK_NS (2 * NS_PER_S)

/* Finer times still move in the kernel's ticks, within which a folder can gain many files. */
#define KERNEL_TICK_NS (20 * NS_PER_MS)

struct file_version {
    /*
     * For caches: two versions with one key have the same bytes. A chmod changes it too. It is 0 in
     * a version that comes from a listing, which has room for `mtime_hash` alone.
     */
    uint64_t key;

    uint64_t ctime_ns;
    uint32_t inode;
    uint32_t mtime_hash : 28; /* 0 if nothing is known of the file */
    bool has_stable_inode : 1;
    bool is_provisional : 1;
};

/* True if the file could still be written to without its times changing. */
static inline bool is_within_tick(const struct stat *status)
{
    uint64_t tick_ns = status->st_ctim.tv_nsec == 0 ? WHOLE_SECONDS_TICK_NS
                       : S_ISDIR(status->st_mode)   ? KERNEL_TICK_NS
                                                    : 0;
    struct timespec now;
    if (tick_ns == 0 || clock_gettime(CLOCK_REALTIME, &now) < 0)
        return false;
    /* A server's clock may be a little ahead of this machine's, or behind it. */
    uint64_t changed_ns = nanoseconds_of(status->st_ctim), wall_ns = nanoseconds_of(now);
    return wall_ns + tick_ns > changed_ns && wall_ns < changed_ns + tick_ns + tick_ns / 2;
}

/* Never 0. The divisor is a prime below 2^27 that divides no round number of nanoseconds. */
static inline uint32_t short_hash_of(uint64_t number)
{
    return 1 + number % 134217689;
}

/* `has_stable_inode` is false where inode numbers change from one mount or lookup to the next. */
static inline struct file_version file_version_of(const struct stat *status, bool has_stable_inode)
{
    uint64_t mtime_ns = nanoseconds_of(status->st_mtim), ctime_ns = nanoseconds_of(status->st_ctim);
    bool is_provisional = is_within_tick(status);
    /* With ctime, since `cp -p` and rsync put mtime back. A provisional key equals no later one. */
    const uint64_t traits[] = {(uint64_t)status->st_size, mtime_ns, ctime_ns,
                               has_stable_inode ? status->st_ino : 0,
                               is_provisional ? now_ns() : 0};
    return (struct file_version){
        .key = XXH3_64bits(traits, sizeof(traits)) ?: 1,
        .ctime_ns = ctime_ns,
        .inode = (uint32_t)(status->st_ino ^ status->st_ino >> 32),
        .mtime_hash = short_hash_of(mtime_ns),
        .has_stable_inode = has_stable_inode,
        .is_provisional = is_provisional,
    };
}

/* `key` covers the object's URL, size and ETag. `modified_seconds` is 0 if it is unknown. */
static inline struct file_version file_version_of_object(uint64_t key, uint64_t modified_seconds)
{
    return (struct file_version){
        .key = key ?: 1,
        /* The latest moment at which it may have changed. */
        .ctime_ns = modified_seconds ? (modified_seconds + 1) * NS_PER_S : UINT64_MAX,
        .mtime_hash = short_hash_of(key ?: 1),
    };
}

/* For an object whose server gives nothing by which to tell a change. */
static inline struct file_version file_version_of_unknown(uint64_t key)
{
    return (struct file_version){
        .key = (key ^ now_ns()) ?: 1, .ctime_ns = UINT64_MAX, .is_provisional = true};
}

/* The earliest moment at which an object may have last changed. */
static inline uint64_t file_version_object_time(const struct file_version *version)
{
    return version->ctime_ns == UINT64_MAX ? 0 : version->ctime_ns - NS_PER_S;
}

/* Whether an object's version, whole or from a listing, is the one with this key. */
static inline bool file_version_has_key(const struct file_version *version, uint64_t key)
{
    return version->key ? version->key == key : version->mtime_hash == short_hash_of(key);
}

/* A version of the file that `earlier` is of, from a later look at it. */
static inline struct file_version file_version_renew(const struct file_version *earlier,
                                                     const struct stat *status)
{
    return file_version_of(status, earlier->has_stable_inode);
}

/* False for a version that came from a listing. */
static inline bool file_version_is_whole(const struct file_version *version)
{
    return version->key != 0;
}

/* False if the version was taken so soon after a change that it will never match a later one. */
static inline bool file_version_is_cacheable(const struct file_version *version)
{
    return !version->is_provisional;
}

/*
 * For a running loader: whether the file was written to, or replaced by another. Unlike a
 * comparison of keys, this ignores chmod, chown and new hard links.
 */
static inline bool file_version_is_rewritten(const struct file_version *earlier,
                                             const struct file_version *now)
{
    /* A new inode alone may be FUSE's doing, and a new ctime alone a chmod. */
    bool is_replaced = file_version_is_whole(earlier) && earlier->inode != now->inode &&
                       (earlier->has_stable_inode || earlier->ctime_ns != now->ctime_ns);
    return is_replaced || (earlier->mtime_hash && earlier->mtime_hash != now->mtime_hash);
}

/* Whether the file's last change was before a time on the wall clock. */
static inline bool file_version_predates(const struct file_version *version, uint64_t wall_ns)
{
    return version->ctime_ns < wall_ns;
}

/* The 28 bits that a listing keeps of a version. They are equal in every process and release. */
static inline uint32_t file_version_pack(const struct file_version *version)
{
    return version->mtime_hash;
}

/* `neighbour` is a version of another file on the same file system, or NULL. */
static inline struct file_version file_version_unpack(uint32_t packed,
                                                      const struct file_version *neighbour)
{
    return (struct file_version){.mtime_hash = packed,
                                 .has_stable_inode = neighbour && neighbour->has_stable_inode};
}
