#include "cache/memory/blocks.h"

#include <pthread.h>
#include <semaphore.h>

#include "common/util.h"

struct block_cache {
    struct cache_table *cache_table;
    _Atomic uint64_t reserve, fills;
    atomic_bool may_grow, was_full;

    pthread_mutex_t lock;             /* guards the rest */
    TAILQ_HEAD(, block) oldest_first; /* holds a reference to each block */
    uint64_t listed_bytes;
    _Atomic uint64_t largest; /* of all blocks so far; read without the lock */
};

struct block_cache *block_cache_new(struct cache_table *cache_table)
{
    struct block_cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return NULL;
    cache->cache_table = cache_table;
    pthread_mutex_init(&cache->lock, NULL);
    TAILQ_INIT(&cache->oldest_first);
    cache_table_allow_overdraft(cache_table);
    return cache;
}

void block_cache_free(struct block_cache *cache)
{
    if (cache)
        block_cache_empty(cache);
    free(cache);
}

void block_free(struct block *block)
{
    if (block)
        cache_table_release(block->entry);
}

/* Evicts the least recently used block, if the cache holds more than `kept_bytes`. */
static bool evict_above(struct block_cache *cache, uint64_t kept_bytes)
{
    pthread_mutex_lock(&cache->lock);
    struct block *block =
        cache->listed_bytes > kept_bytes ? TAILQ_FIRST(&cache->oldest_first) : NULL;
    if (block) {
        TAILQ_REMOVE(&cache->oldest_first, block, by_use);
        block->is_listed = false;
        cache->listed_bytes -= sizeof(*block) + block->size;
    }
    pthread_mutex_unlock(&cache->lock);
    if (!block)
        return false;
    cache_table_withdraw(block->entry);
    block_free(block);
    return true;
}

void block_cache_set_reserve(struct block_cache *cache, uint64_t bytes)
{
    cache->reserve = bytes;
}

void block_cache_allow_growth(struct block_cache *cache, bool is_allowed)
{
    cache->may_grow = is_allowed;
}

void block_cache_shrink(struct block_cache *cache, uint64_t total_bytes)
{
    while (cache_table_budget(cache->cache_table)->bytes > total_bytes &&
           evict_above(cache, cache->reserve + cache->largest))
        continue;
}

void block_cache_empty(struct block_cache *cache)
{
    while (evict_above(cache, 0))
        continue;
}

bool block_cache_was_full(struct block_cache *cache)
{
    return atomic_exchange(&cache->was_full, false);
}

static void make_room(struct block_cache *cache, uint64_t bytes)
{
    uint64_t largest = MAX(cache->largest, bytes), kept = cache->reserve + largest - bytes;
    /* One more large block stays, since workers finish one batch while others begin the next. */
    while (!cache->may_grow && evict_above(cache, kept + largest))
        continue;
    while (!cache_budget_has_room(cache_table_budget(cache->cache_table), bytes) &&
           evict_above(cache, kept))
        cache->was_full = true;
}

static struct block *mark_used(struct block_cache *cache, struct block *block)
{
    /* Only a fill evicts, so one move between two fills is enough, and most hits take no lock. */
    uint64_t fills = cache->fills;
    if (block->used_at == fills)
        return block;
    block->used_at = fills;
    pthread_mutex_lock(&cache->lock);
    if (block->is_listed) {
        TAILQ_REMOVE(&cache->oldest_first, block, by_use);
        TAILQ_INSERT_TAIL(&cache->oldest_first, block, by_use);
    }
    pthread_mutex_unlock(&cache->lock);
    return block;
}

struct sleeper {
    struct cache_table_waiter waiter;
    sem_t woken;
};

static void wake(struct cache_table_waiter *waiter)
{
    sem_post(&CONTAINER_OF(waiter, struct sleeper, waiter)->woken);
}

/* NULL if the fill has failed. The entry is then released. */
static struct block *await_fill(struct cache_table_entry *entry)
{
    struct sleeper sleeper = {.waiter.wake = wake};
    sem_init(&sleeper.woken, 0, 0);
    cache_table_await(entry, &sleeper.waiter);
    while (sem_wait(&sleeper.woken) < 0)
        continue;
    sem_destroy(&sleeper.woken);
    struct block *block = cache_table_content(entry);
    if (!block)
        cache_table_release(entry);
    return block;
}

struct block *block_find(struct block_cache *cache, uint64_t id, bool may_wait)
{
    struct cache_table_entry *entry;
    enum cache_table_answer answer = cache_table_peek(cache->cache_table, id, &entry);
    if (answer == CACHE_TABLE_FOUND)
        return mark_used(cache, cache_table_content(entry));
    if (answer == CACHE_TABLE_PENDING && may_wait)
        return await_fill(entry);
    cache_table_release(entry);
    return NULL;
}

static int fill(struct block_cache *cache, struct cache_table_entry *entry,
                const struct block_filler *filler, struct block **filled, struct error *error)
{
    uint64_t bytes = sizeof(struct block) + filler->size;
    make_room(cache, bytes);
    struct block *block = cache_table_allocate(entry, bytes);
    int result = block ? filler->fill(filler->context, block->bytes, filler->size, error)
                       : fail_no_memory(error);
    if (!block || result < 0) {
        cache_table_withdraw(entry);
        cache_table_release(entry);
        return result;
    }
    block->is_listed = false;
    atomic_init(&block->used_at, ++cache->fills);
    block->entry = entry;
    block->size = filler->size;
    cache_table_publish(entry, block);
    cache_table_retain(entry);
    pthread_mutex_lock(&cache->lock);
    TAILQ_INSERT_TAIL(&cache->oldest_first, block, by_use);
    block->is_listed = true;
    cache->listed_bytes += bytes;
    cache->largest = MAX(cache->largest, bytes);
    pthread_mutex_unlock(&cache->lock);
    *filled = block;
    return 0;
}

int block_get(struct block_cache *cache, uint64_t id, const struct block_filler *filler,
              struct block **block, struct error *error)
{
    do {
        struct cache_table_entry *entry;
        enum cache_table_answer answer = cache_table_find(cache->cache_table, id, &entry);
        if (answer == CACHE_TABLE_CLAIMED)
            return fill(cache, entry, filler, block, error);
        if (answer == CACHE_TABLE_DECLINED)
            return fail_no_memory(error);
        *block = answer == CACHE_TABLE_FOUND ? mark_used(cache, cache_table_content(entry))
                                             : await_fill(entry);
    } while (!*block);
    return 0;
}
