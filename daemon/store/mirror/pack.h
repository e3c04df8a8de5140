/*
 * One file in the cache folder that holds copies of a dataset's files, back to back, each followed
 * by its checksums. It only grows. One process at a time writes it, and any may read what has been
 * published.
 *
 * Lists of records lie among the copies, each pointing to the one before, and the header points to
 * the last. That is written only when the rest is on disk, so a kill or a power cut loses no more
 * than what was not yet published.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/disk_quota.h"
#include "common/cleanup.h"

#define PACK_SOURCE_SIZE 1024

/* As a version: the space is reserved, and a later attempt at the copy can reuse it. */
#define PACK_UNFINISHED 0

struct pack_record {
    uint64_t name;    /* a hash of the file's path */
    uint64_t version; /* the key of the original's file_version */
    uint64_t offset;
    uint64_t size;     /* 0: there is no copy any more */
    uint64_t checksum; /* the sum of the copy's checksums, which spares a whole read the list */
};

/* The key of the original's version. An unfinished copy of an object keeps it as its checksum. */
static inline uint64_t pack_record_original(const struct pack_record *record)
{
    return record->version == PACK_UNFINISHED ? record->checksum : record->version;
}

/* Compares two records for one name. Records may be met in any order. */
bool pack_record_is_later(const struct pack_record *record, const struct pack_record *other);

struct pack;

/* False for shared storage, which gains nothing, and for memory, which others need. */
bool pack_suits(const struct disk_quota *quota);

/* Every call blocks, except pack_fd(), pack_is_writable() and the versions. `quota` must last. */
int pack_open(const struct disk_quota *quota, uint64_t key, const char *source,
              struct pack **opened, struct error *error);
void pack_free(struct pack *pack);
DEFINE_AUTO(pack)

/* For reading. If `*is_direct` is asked for and cannot be had, it is cleared. */
int pack_fd(const struct pack *pack, bool *is_direct);
bool pack_is_writable(const struct pack *pack);

/*
 * Any thread. A number that changes whenever the file is written to, by any program, or 0 if the
 * last write is so recent that the next might not change it. It is as of at most 0.1 ms before
 * `time_ns`, since a system call for each small read would slow the read by a fifth.
 */
uint64_t pack_version(struct pack *pack, uint64_t time_ns);

/*
 * One thread at a time. Gives the records that are new since the last call, the latest first, and
 * becomes the writer if there is none. False if the file is damaged.
 */
bool pack_catch_up(struct pack *pack, bool (*take)(void *context, const struct pack_record *record),
                   void *context);

/* Whether most of the pack is dead space, given that `files` and `bytes` are still valid. */
bool pack_is_wasteful(const struct pack *pack, uint64_t files, uint64_t bytes);

/* For the writer. Whoever has it open goes on reading it, and the next open makes a new one. */
void pack_discard(struct pack *pack);

/* For the writer, in any thread. They fail with -ENOSPC. Reserved space reads as zeros. */
int pack_reserve(struct pack *pack, uint64_t size, uint64_t *offset, struct error *error);
int pack_write(struct pack *pack, uint64_t offset, const void *bytes, size_t size,
               struct error *error);

/* For the writer, in one thread at a time. `files` is how many it then holds in all. */
int pack_publish(struct pack *pack, const struct pack_record *records, size_t count, uint64_t files,
                 struct error *error);

struct pack_summary {
    uint64_t files;
    char source[PACK_SOURCE_SIZE];
};

/* Reads a summary from any descriptor. It is zeroed if the file is not a pack. */
void pack_summarise(int fd, struct pack_summary *summary);
