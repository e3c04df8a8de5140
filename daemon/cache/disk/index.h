/*
 * A dataset's index: one record of bytes for each sample, in parts (one for each shard) that are
 * built in parallel. It is built once for all who ask, kept in the disk cache and mapped. An index
 * that is stale or damaged is built again. One that the disk cache cannot take lives in memory.
 */
#pragma once

#include <jansson.h>

#include "cache/disk/disk_cache.h"
#include "common/list.h"
#include "store/file.h"

/* One part, while it is being built. */
struct index_part {
    json_t *meta; /* an object for whatever else the format must remember; keep it small */

    uint8_t *records;
    size_t size, capacity;
    uint32_t *ends;
    size_t count, ends_capacity;
    const struct index_build *build;
    uint64_t bytes_reached;
};

/*
 * Notes `count` more entries, and that the part's share of the recipe's `bytes` has been read up to
 * `offset`. Those who wait for the index see it too. Fails with -ECANCELED.
 */
int index_advance(struct index_part *part, uint64_t count, uint64_t offset, struct error *error);

/* Append to the current record, and then end the record. */
int index_put(struct index_part *part, const void *bytes, size_t size, struct error *error);
int index_put_number(struct index_part *part, uint64_t number, struct error *error);
int index_end_record(struct index_part *part, struct error *error);

/* Reads back what index_put_number() wrote: one byte for each seven bits. */
uint64_t index_take_number(const uint8_t **cursor);

int index_put_file(struct index_part *part, struct listed_file file, struct error *error);
struct listed_file index_take_file(const uint8_t **cursor);

struct index;

struct index_recipe {
    const char *kind; /* names the format and the version of its records, as in "webdataset-1" */
    uint64_t version; /* of whatever matters besides the files */
    size_t parts;
    /* Called from several threads at once. Errors name the file. */
    int (*build)(void *context, size_t number, struct index_part *part, struct error *error);
    /* Optional: a further check on an index that was found. */
    bool (*is_current)(void *context, const struct index *index);
    void *context;
    uint64_t bytes; /* optional: the total to show, if build() calls index_advance() */
};

/* Finds or builds the index of `files`. Adds to `warnings` if the index could not be kept. */
int index_load(struct cache_request request, const struct source_file *files, size_t file_count,
               const struct index_recipe *recipe, struct strings *warnings, struct index **opened,
               struct error *error);

/* The index that index_load() would give without building or waiting for a build, or NULL. */
struct index *index_find(struct cache_request request, const struct source_file *files,
                         size_t file_count, const struct index_recipe *recipe);
void index_free(struct index *index);

/* Removes the index from the disk cache. The mapping stays usable. */
void index_discard(const struct index *index);

uint64_t index_count(const struct index *index);
size_t index_part_count(const struct index *index);
uint64_t index_part_size(const struct index *index, size_t part); /* in records */
const json_t *index_part_meta(const struct index *index, size_t part);

struct index_record {
    const uint8_t *bytes;
    size_t size;
    size_t part;
    uint64_t row; /* within the part */
};

struct index_record index_record(const struct index *index, uint64_t id);
