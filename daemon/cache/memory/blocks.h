/*
 * A cache of unpacked blocks, each of which holds many samples. Any thread.
 *
 * Unlike the sample cache, it evicts to admit: without its block, each sample would unpack that
 * block again. For the same reason it keeps a working set even when the memory budget is used up:
 * its reserve, and room for its largest block. The evictor takes that memory from other caches.
 */
#pragma once

#include <stdatomic.h>

#include "cache/memory/cache_table.h"
#include "common/cleanup.h"
#include "common/error.h"

struct block_cache;

struct block {
    TAILQ_ENTRY(block) by_use;
    bool is_listed;
    _Atomic uint64_t used_at; /* the cache's count of fills at its last use */
    struct cache_table_entry *entry;
    size_t size;
    uint8_t bytes[];
};

/* Keeps its blocks in `cache_table`, which is empty and outlives it. NULL if memory is short. */
struct block_cache *block_cache_new(struct cache_table *cache_table);

/* Accepts NULL. No block may be in use. */
void block_cache_free(struct block_cache *cache);

void block_cache_set_reserve(struct block_cache *cache, uint64_t bytes);

/* For shuffled reads: lets the cache grow past its working set, as far as the budget allows. */
void block_cache_allow_growth(struct block_cache *cache, bool is_allowed);

/* Evicts until all memory caches together hold `total_bytes`, or only the working set is left. */
void block_cache_shrink(struct block_cache *cache, uint64_t total_bytes);

void block_cache_empty(struct block_cache *cache);

/* Whether the budget has forced an eviction since the last call. */
bool block_cache_was_full(struct block_cache *cache);

/* NULL on a miss. With `may_wait`, first waits for a thread that is filling the block. */
struct block *block_find(struct block_cache *cache, uint64_t id, bool may_wait);

struct block_filler {
    size_t size;
    /* Must do no I/O, since other threads wait for it. */
    int (*fill)(const void *context, uint8_t *bytes, size_t size, struct error *error);
    const void *context;
};

/* Finds the block, waits for the thread that is filling it, or fills it. */
int block_get(struct block_cache *cache, uint64_t id, const struct block_filler *filler,
              struct block **block, struct error *error);

/* Releases a block from block_find() or block_get(). Accepts NULL. */
void block_free(struct block *block);
DEFINE_AUTO(block)
