#include "cache/memory/memory_caches.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "common/old_glibc.h"
#include "common/util.h"
#include "host/cgroup.h"

#define EVICTOR_INTERVAL_NS (100 * NS_PER_MS)
#define KEPT_UNUSED_NS (300 * NS_PER_S)
#define MAX_BLOCK_RESERVE (64 * MIB)

/* Caches grow while over 1/6 of the usable memory is free, and shrink below 1/10. */
#define GROWING_SHARE 6
#define SHRINKING_SHARE 10

struct memory_cache {
    TAILQ_ENTRY(memory_cache) link;
    uint64_t key;
    const char *kind;
    char source[1024];
    struct cache_table *cache_table;
    struct block_cache *blocks; /* NULL for a sample cache */
    unsigned users;
    uint64_t closed_ns;
};

/* Freeing gigabytes takes seconds, and closing must not wait for that. So there are two locks. */
struct memory_caches {
    uint64_t chosen_bytes; /* 0 for the default */
    struct cache_budget budget;

    pthread_mutex_t freeing; /* taken first. Only its holder takes a cache off the list. */
    pthread_mutex_t lock;    /* guards the rest */
    pthread_cond_t changed;
    TAILQ_HEAD(, memory_cache) list;
    unsigned block_caches;
    pthread_t evictor;
    bool has_evictor, stopping;
};

static const char block_kind[] = "unpacked";

int memory_caches_new(uint64_t budget, struct memory_caches **created, struct error *error)
{
    struct memory_caches *caches = malloc(sizeof(*caches));
    if (!caches)
        return fail_no_memory(error);
    *caches = (struct memory_caches){.chosen_bytes = budget,
                                     .freeing = PTHREAD_MUTEX_INITIALIZER,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER,
                                     .list = TAILQ_HEAD_INITIALIZER(caches->list)};
    *created = caches;
    return 0;
}

uint64_t memory_caches_budget(const struct memory_caches *caches)
{
    return caches->chosen_bytes ?: cgroup_usable_memory("") / 2;
}

static void memory_cache_free(struct memory_cache *cache)
{
    if (!cache)
        return;
    block_cache_free(cache->blocks);
    cache_table_free(cache->cache_table);
    free(cache);
}
DEFINE_AUTO(memory_cache)

/* The reserves of all block caches take at most half of the budget. `lock` must be held. */
static void divide_reserves(struct memory_caches *caches, uint64_t budget)
{
    struct memory_cache *cache;
    TAILQ_FOREACH (cache, &caches->list, link) {
        if (cache->blocks)
            block_cache_set_reserve(cache->blocks,
                                    MIN(budget / 2 / caches->block_caches, MAX_BLOCK_RESERVE));
    }
}

/* The cache after `cache`, or the first for NULL. `freeing` must be held. */
static struct memory_cache *next_cache(struct memory_caches *caches, struct memory_cache *cache)
{
    pthread_mutex_lock(&caches->lock);
    cache = cache ? TAILQ_NEXT(cache, link) : TAILQ_FIRST(&caches->list);
    pthread_mutex_unlock(&caches->lock);
    return cache;
}

/* Frees the longest-unused cache, if it was closed by `closed_by_ns`. Returns whether it did. */
static bool free_unused(struct memory_caches *caches, uint64_t closed_by_ns)
{
    struct memory_cache *cache, *oldest = NULL;
    pthread_mutex_lock(&caches->lock);
    TAILQ_FOREACH (cache, &caches->list, link) {
        if (cache->users == 0 && cache->closed_ns <= (oldest ? oldest->closed_ns : closed_by_ns))
            oldest = cache;
    }
    if (oldest) {
        TAILQ_REMOVE(&caches->list, oldest, link);
        caches->block_caches -= oldest->blocks != NULL;
    }
    pthread_mutex_unlock(&caches->lock);
    bool found = oldest != NULL;
    memory_cache_free(oldest);
    return found;
}

/* Users ask for sample caches explicitly, so block caches shrink when those are full. */
static void yield_to_samples(struct memory_caches *caches)
{
    for (struct memory_cache *cache = NULL; (cache = next_cache(caches, cache));) {
        if (!cache->blocks)
            continue;
        block_cache_allow_growth(cache->blocks, false);
        block_cache_shrink(cache->blocks, 0);
    }
}

/* Unused caches go first, then blocks, then the same share of each sample cache. */
static void shrink_to(struct memory_caches *caches, uint64_t bytes)
{
    while (caches->budget.bytes > bytes && free_unused(caches, UINT64_MAX))
        continue;
    for (struct memory_cache *cache = NULL; (cache = next_cache(caches, cache));) {
        if (cache->blocks)
            block_cache_shrink(cache->blocks, bytes);
    }
    uint64_t held = caches->budget.bytes;
    for (struct memory_cache *cache = NULL; held > bytes && (cache = next_cache(caches, cache));) {
        if (!cache->blocks)
            cache_table_shed(cache->cache_table,
                             (uint64_t)((double)cache_table_bytes(cache->cache_table) *
                                        (1 - (double)bytes / (double)held)));
    }
}

struct limits {
    uint64_t budget;
    uint64_t spare; /* what the caches must shrink to, if the machine is short of memory */
};

/* Sets how far the caches may grow. */
static struct limits update_limits(struct memory_caches *caches)
{
    uint64_t usable = cgroup_usable_memory(""), held = caches->budget.bytes;
    uint64_t available = cgroup_available_memory(""), budget = caches->chosen_bytes ?: usable / 2;
    uint64_t spare = held + available - MIN(held + available, usable / GROWING_SHARE);
    caches->budget.limit = MIN(spare, budget);
    return (struct limits){budget, available < usable / SHRINKING_SHARE ? spare : UINT64_MAX};
}

/* Frees a cache that has expired, or whose memory another cache needs. Returns whether it did. */
static bool relieve_full_caches(struct memory_caches *caches, uint64_t now)
{
    bool samples_are_full = atomic_exchange(&caches->budget.was_full, false);
    bool any_is_full = samples_are_full;
    for (struct memory_cache *cache = NULL; (cache = next_cache(caches, cache));) {
        if (cache->blocks)
            any_is_full |= block_cache_was_full(cache->blocks);
        else
            cache_table_wake_overdue(cache->cache_table, now);
    }
    if (free_unused(caches, any_is_full ? now : now - MIN(now, KEPT_UNUSED_NS)))
        return true;
    if (samples_are_full)
        yield_to_samples(caches);
    return false;
}

static void evict(struct memory_caches *caches)
{
    pthread_mutex_lock(&caches->freeing);
    struct limits limits = update_limits(caches);
    uint64_t held = caches->budget.bytes;
    shrink_to(caches, MIN(limits.budget, limits.spare));
    bool shrank = held > limits.spare && caches->budget.bytes < held;
    if (shrank)
        log_fault(BLAME_SYSTEM, "memory is short, so the caches shrink from %.0f to %.0f MiB",
                  (double)held / MIB, (double)caches->budget.bytes / MIB);
    if (relieve_full_caches(caches, now_ns()) || shrank)
        malloc_trim(0);
    pthread_mutex_lock(&caches->lock);
    divide_reserves(caches, limits.budget);
    pthread_mutex_unlock(&caches->lock);
    pthread_mutex_unlock(&caches->freeing);
}

static void *run_evictor(void *argument)
{
    struct memory_caches *caches = argument;
    pthread_setname_np(pthread_self(), "feedd-cache");
    pthread_mutex_lock(&caches->lock);
    while (!caches->stopping) {
        if (TAILQ_EMPTY(&caches->list)) {
            pthread_cond_wait(&caches->changed, &caches->lock);
            continue;
        }
        if (cond_wait_until(&caches->changed, &caches->lock, now_ns() + EVICTOR_INTERVAL_NS) == 0)
            continue;
        pthread_mutex_unlock(&caches->lock);
        evict(caches);
        pthread_mutex_lock(&caches->lock);
    }
    pthread_mutex_unlock(&caches->lock);
    return NULL;
}

/* `lock` must be held. */
static struct memory_cache *add_cache(struct memory_caches *caches, uint64_t key, const char *kind,
                                      const char *source, struct error *error)
{
    int errnum = caches->has_evictor ? 0 : thread_start(&caches->evictor, run_evictor, caches);
    if (errnum) {
        fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
        return NULL;
    }
    caches->has_evictor = true;
    AUTO(memory_cache) struct memory_cache *cache = malloc(sizeof(*cache));
    if (cache)
        *cache = (struct memory_cache){
            .key = key, .kind = kind, .cache_table = cache_table_new(&caches->budget)};
    if (!cache || !cache->cache_table ||
        (kind == block_kind && !(cache->blocks = block_cache_new(cache->cache_table)))) {
        fail_no_memory(error);
        return NULL;
    }
    snprintf(cache->source, sizeof(cache->source), "%s", source);
    if (TAILQ_EMPTY(&caches->list))
        pthread_cond_signal(&caches->changed);
    TAILQ_INSERT_TAIL(&caches->list, cache, link);
    caches->block_caches += cache->blocks != NULL;
    return TAKE(cache);
}

/* NULL on failure. */
static struct memory_cache *open_cache(struct memory_caches *caches, uint64_t key, const char *kind,
                                       const char *source, struct error *error)
{
    struct limits limits = update_limits(caches);
    pthread_mutex_lock(&caches->lock);
    struct memory_cache *cache = TAILQ_FIRST(&caches->list);
    while (cache && (cache->key != key || strcmp(cache->kind, kind) != 0))
        cache = TAILQ_NEXT(cache, link);
    if (cache || (cache = add_cache(caches, key, kind, source, error)))
        cache->users++;
    divide_reserves(caches, limits.budget);
    pthread_mutex_unlock(&caches->lock);
    return cache;
}

int memory_cache_open(struct memory_caches *caches, uint64_t key, const char *kind,
                      const char *source, struct cache_table **cache_table, struct error *error)
{
    struct memory_cache *cache = open_cache(caches, key, kind, source, error);
    if (!cache)
        return error->code;
    *cache_table = cache->cache_table;
    return 0;
}

int memory_cache_open_blocks(struct memory_caches *caches, uint64_t key, const char *source,
                             struct block_cache **blocks, struct error *error)
{
    struct memory_cache *cache = open_cache(caches, key, block_kind, source, error);
    if (!cache)
        return error->code;
    *blocks = cache->blocks;
    return 0;
}

void memory_cache_close(struct memory_caches *caches, const void *opened)
{
    if (!opened)
        return;
    pthread_mutex_lock(&caches->lock);
    struct memory_cache *cache;
    TAILQ_FOREACH (cache, &caches->list, link) {
        if ((opened == cache->cache_table || opened == cache->blocks) && --cache->users == 0)
            cache->closed_ns = now_ns();
    }
    pthread_mutex_unlock(&caches->lock);
}

static int visit_cache(struct memory_caches *caches, struct memory_cache *cache,
                       const struct memory_cache_visitor *visitor, struct error *error)
{
    struct memory_cache_summary summary = {cache->key,
                                           cache->kind,
                                           cache->source,
                                           cache_table_bytes(cache->cache_table),
                                           cache_table_entries(cache->cache_table),
                                           .dropped = visitor->drops(visitor->context, cache->key)};
    pthread_mutex_lock(&caches->lock);
    summary.in_use = cache->users > 0;
    if (summary.dropped)
        cache->closed_ns = 0;
    pthread_mutex_unlock(&caches->lock);
    if (summary.dropped && cache->blocks)
        block_cache_empty(cache->blocks);
    else if (summary.dropped)
        cache_table_shed(cache->cache_table, UINT64_MAX);
    return visitor->visit(visitor->context, &summary, error);
}

int memory_caches_visit(struct memory_caches *caches, const struct memory_cache_visitor *visitor,
                        struct error *error)
{
    int result = 0;
    pthread_mutex_lock(&caches->freeing);
    uint64_t held = caches->budget.bytes;
    for (struct memory_cache *cache = NULL; result == 0 && (cache = next_cache(caches, cache));)
        result = visit_cache(caches, cache, visitor, error);
    while (free_unused(caches, 0))
        continue;
    if (caches->budget.bytes < held)
        malloc_trim(0);
    pthread_mutex_unlock(&caches->freeing);
    return result;
}

void memory_caches_stop(struct memory_caches *caches)
{
    pthread_mutex_lock(&caches->lock);
    caches->stopping = true;
    bool has_evictor = caches->has_evictor;
    pthread_cond_signal(&caches->changed);
    pthread_mutex_unlock(&caches->lock);
    if (has_evictor)
        pthread_join(caches->evictor, NULL);
}
