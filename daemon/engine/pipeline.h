/* What a client asked for, checked and made ready. Read-only once open, so threads share it. */
#pragma once

#include "base/activity_log.h"
#include "engine/stats/baseline.h"
#include "field/field.h"
#include "proto/channel.h"
#include "store/remote/fetcher.h"
#include "store/store.h"

#define MAX_FIELDS 64

struct slot_layout {
    unsigned slots;
    uint64_t first_slot, slot_size;
    uint64_t ids_offset, valid_offset, report_offset, report_capacity;
    uint64_t payload_size, device_bytes;
    uint64_t pool_offset, pool_size; /* of ragged rows */
};

/* What the daemon's configuration decides for every pipeline. */
struct pipeline_settings {
    struct disk_cache *disk_cache; /* NULL for none */
    struct memory_caches *memory_caches;
    bool seek_tables, staging;
    bool workers_read; /* from the page cache; otherwise the reading threads do every read */
    /* Larger datasets are read past the page cache. 0 stands for the free memory. */
    uint64_t direct_io_threshold;
};

struct pipeline {
    struct pipeline_settings settings;
    struct store *store;         /* the top of the dataset's stack: a router */
    struct fetcher *fetcher;     /* NULL unless the client has one; the stores keep it */
    struct store *remote;        /* in that stack, if there is a fetcher */
    struct store *object_mirror; /* in that stack; NULL if objects are not kept on disk */
    int spill_fd; /* for ragged rows that do not fit the pool; -1 if no field is ragged */
    struct source *source;
    struct field *fields;
    unsigned field_count;
    struct mixer *mixer; /* NULL if rows are not mixed */
    struct field *label; /* the label field that the mixer mixes */
    uint32_t batch_size;
    uint64_t step_size; /* of all ranks together */
    uint64_t seed;
    uint64_t epoch_size; /* 0 for the source's */
    double repeats;
    uint32_t shuffle_block; /* as order_in_blocks() takes it */
    bool skip_damaged;
    bool reads_direct;        /* past the page cache */
    uint64_t first_opened_ns; /* when the loader first opened, in wall time */
    uint64_t opened_ns;       /* when this pipeline opened, by now_ns() */
    struct slot_layout layout;
    struct cache_table *cache_table; /* NULL unless samples are kept in memory */
    bool caches_pixels;
    struct baseline baseline;

    /* Set once it is open. */
    struct activity_log *activity_log;
    bool on_trial;
};

static inline struct epoch_order pipeline_order(const struct pipeline *pipeline)
{
    return (struct epoch_order){pipeline->epoch_size, pipeline->repeats, pipeline->shuffle_block};
}
