/*
 * The tenant's memory caches, of samples and of unpacked blocks. The evictor, a thread, keeps them
 * within their one budget and within what the machine can spare. Any thread.
 */
#pragma once

#include "cache/memory/blocks.h"

struct memory_caches;

/* A `budget` of 0 is the default: half of the usable memory. */
int memory_caches_new(uint64_t budget, struct memory_caches **created, struct error *error);
uint64_t memory_caches_budget(const struct memory_caches *caches);

/* Opens a sample cache: the same one for the same key. `kind` must last; `source` is a label. */
int memory_cache_open(struct memory_caches *caches, uint64_t key, const char *kind,
                      const char *source, struct cache_table **cache_table, struct error *error);

/* Like memory_cache_open(), for a cache of unpacked blocks. */
int memory_cache_open_blocks(struct memory_caches *caches, uint64_t key, const char *source,
                             struct block_cache **blocks, struct error *error);

/* Closes a cache of either type. Accepts NULL. The contents stay for a while, for the next job. */
void memory_cache_close(struct memory_caches *caches, const void *opened);

struct memory_cache_summary {
    uint64_t key;
    const char *kind, *source;
    uint64_t bytes, entries;
    bool in_use, dropped;
};

struct memory_cache_visitor {
    /* True to have the cache emptied, in use or not. */
    bool (*drops)(void *context, uint64_t key);
    int (*visit)(void *context, const struct memory_cache_summary *summary, struct error *error);
    void *context;
};

int memory_caches_visit(struct memory_caches *caches, const struct memory_cache_visitor *visitor,
                        struct error *error);

/* Ends the evictor at exit. Frees nothing, since an abandoned opener may still use the caches. */
void memory_caches_stop(struct memory_caches *caches);
