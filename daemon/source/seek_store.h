/*
 * Keeps a record for each sample of one column of a dataset, in one file of the cache folder. Any
 * number of threads and processes share it, and nothing depends on it: a record that is missing,
 * torn or damaged is simply not found.
 */
#pragma once

#include "cache/disk/disk_cache.h"

/* The bytes that a record takes on top of its table's. */
#define SEEK_STORE_OVERHEAD 32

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

/* `key` names the dataset, the column and the tables' format. Creates no file before a put. */
int seek_store_open(struct disk_cache *cache, uint64_t key, uint64_t samples,
                    struct seek_store **opened, struct error *error);
void seek_store_free(struct seek_store *store);

/*
 * Gives 1 and a record that the caller frees, or 0. Unless `may_block`, a record that is not in the
 * page cache fails with -EAGAIN, and is read in the background.
 */
int seek_store_get(struct seek_store *store, uint64_t id, bool may_block,
                   struct seek_record **record);

/* Blocks. When the disk quota is reached, it fails once, and then does nothing for a while. */
int seek_store_put(struct seek_store *store, uint64_t id, uint64_t origin, const void *table,
                   size_t size, struct error *error);
