/*
 * An index's file, in this machine's byte order: the header, the table of parts, and then each
 * part in the order in which it was finished. A part is a uint32 for the end of each record, the
 * records, and its meta as JSON.
 */
#pragma once

#include "cache/disk/disk_cache.h"

struct index_recipe;

#define INDEX_MAGIC UINT64_C(0x3130786469646566) /* "fedidx01" */

struct index_header {
    uint64_t magic;
    uint64_t stamp; /* of the recipe and the files */
    uint64_t parts;
    uint64_t table_checksum;
};

struct index_table_entry {
    uint64_t offset, count, records_size, meta_size;
    uint64_t checksum;
};

/*
 * Builds every part, and writes the whole file to the claim's draft, or to `fd` if `claim` is NULL.
 * Fails with -ENOSPC if the file cannot be written.
 */
int index_write(const struct cache_request *request, const struct cache_claim *claim, int fd,
                uint64_t stamp, const struct index_recipe *recipe, struct error *error);
