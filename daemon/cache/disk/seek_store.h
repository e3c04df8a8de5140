/*
 * Stores one column's seek tables or JPEG copies, a record per sample, in one file of the disk
 * cache. Any number of threads and processes share the file. A missing, torn or damaged record is
 * simply not found.
 */
#pragma once

#include "cache/disk/disk_cache.h"

/* The bytes that a record needs in addition to its table. */
#define SEEK_STORE_OVERHEAD 32
#define SEEK_STORE_MAX_TABLE ((1 << 24) - SEEK_STORE_OVERHEAD)

struct seek_record {
    uint64_t checksum;   /* of the rest, and of the sample's id */
    uint64_t origin;     /* of the value that the table was made from */
    uint64_t table_size; /* zeros may follow it */
    uint8_t table[];
};

struct seek_store;

/*
 * False on a network file system. Every worker would wait for its server, and nodes with their own
 * copies of a dataset would keep replacing each other's tables.
 */
bool seek_store_suits(const char *cache_dir);

/* `key` identifies the dataset, the column and the table format. No file is created until a put. */
int seek_store_open(struct disk_cache *cache, enum cache_kind kind, uint64_t key, uint64_t samples,
                    struct seek_store **opened, struct error *error);
void seek_store_free(struct seek_store *store);

/*
 * Returns 1 with a record that the caller frees, or 0 if there is none. Unless `may_block`, a
 * record that is not in the page cache returns -EAGAIN, and is read in the background.
 */
int seek_store_get(struct seek_store *store, uint64_t id, bool may_block,
                   struct seek_record **record);

/* Reads some of a record's table, and leaves checking it to the caller. Blocks. */
bool seek_store_read_part(struct seek_store *store, uint64_t id, size_t offset, size_t size,
                          void *part);

/* For messages: "seek tables" or "JPEG copies". */
const char *seek_store_contents(const struct seek_store *store);

/* Whether seek_store_put() would do nothing, after a failure. */
bool seek_store_is_paused(const struct seek_store *store);

/* Blocks. After a failure, such as reaching the disk quota, it does nothing for 10 minutes. */
int seek_store_put(struct seek_store *store, uint64_t id, uint64_t origin, const void *table,
                   size_t size, struct error *error);
