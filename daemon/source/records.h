/*
 * Records: the values of consecutive samples that all have one dtype and shape, and lie at equal
 * steps in a file or in an unpacked block. The engine copies them without calling get() for each.
 */
#pragma once

#include "base/value.h"
#include "store/file.h"

struct block;

/* Starts zeroed. */
struct records {
    uint64_t first_id, count;

    /* One of these is set. `block` is a reference, which records_cleanup() releases. */
    const struct source_file *file; /* lasts as long as the source */
    struct block *block;
    uint64_t offset, stride; /* of the first record, and from one to the next */
    uint64_t size;           /* of one record. Records may overlap. */

    /* Each value, in this machine's byte order. It starts `skipped` bytes into its record. */
    enum dtype dtype;
    unsigned ndim;
    int64_t shape[VALUE_MAX_DIMS];
    uint64_t skipped;

    /* If set, a record with an integer below 0 or above `largest` is left for get() to judge. */
    bool is_bounded;
    int64_t largest;
};

void records_cleanup(struct records *records);

static inline bool records_hold(const struct records *records, uint64_t id)
{
    return id - records->first_id < records->count;
}

static inline uint64_t records_offset_of(const struct records *records, uint64_t id)
{
    return records->offset + (id - records->first_id) * records->stride;
}
