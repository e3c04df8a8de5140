#include "cache/memory/cache_table.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/hash_table.h"
#include "common/util.h"

#define STRIPE_BITS 6

/* What malloc() and the table add to each allocation, roughly. */
#define OVERHEAD 24

/* A fill that takes longer is stuck, and other threads go on without its entry. */
#define FILL_TIMEOUT_NS (5 * NS_PER_S)

struct allocation {
    struct allocation *next;
    alignas(max_align_t) uint8_t bytes[];
};

SLIST_HEAD(waiters, cache_table_waiter);

struct cache_table_entry {
    struct cache_table *cache_table;
    uint64_t key;      /* its id plus one */
    atomic_uint users; /* the table counts as one */
    uint64_t bytes, claimed_ns;
    struct allocation *allocations;

    /* Its stripe's lock guards these. */
    struct cache_table_entry *next; /* in a list of evicted entries */
    void *content;                  /* NULL until it is published */
    bool is_in_table;
};

struct item {
    uint64_t key;
    struct cache_table_entry *entry;
};

struct stripe {
    pthread_mutex_t lock;
    struct hash_table items;
    struct waiters waiters;
    char own_cache_line[64];
};

struct cache_table {
    struct cache_budget *budget;
    _Atomic uint64_t bytes, entries;
    _Atomic uint64_t refused_bytes; /* of the last entry that did not fit */
    _Atomic uint64_t checked_ns;    /* for overdue entries */
    bool may_overdraw;
    struct stripe stripes[1 << STRIPE_BITS];
};

const struct cache_budget *cache_table_budget(const struct cache_table *cache_table)
{
    return cache_table->budget;
}

uint64_t cache_table_bytes(const struct cache_table *cache_table)
{
    return cache_table->bytes;
}

uint64_t cache_table_entries(const struct cache_table *cache_table)
{
    return cache_table->entries;
}

struct cache_table *cache_table_new(struct cache_budget *budget)
{
    struct cache_table *cache_table = calloc(1, sizeof(*cache_table));
    if (!cache_table)
        return NULL;
    cache_table->budget = budget;
    for (size_t i = 0; i < ARRAY_SIZE(cache_table->stripes); i++)
        pthread_mutex_init(&cache_table->stripes[i].lock, NULL);
    return cache_table;
}

void cache_table_free(struct cache_table *cache_table)
{
    if (!cache_table)
        return;
    cache_table_shed(cache_table, UINT64_MAX);
    for (size_t i = 0; i < ARRAY_SIZE(cache_table->stripes); i++)
        hash_table_cleanup(&cache_table->stripes[i].items);
    free(cache_table);
}

void cache_table_allow_overdraft(struct cache_table *cache_table)
{
    cache_table->may_overdraw = true;
}

static struct stripe *lock_stripe(struct cache_table *cache_table, uint64_t key)
{
    struct stripe *stripe =
        &cache_table->stripes[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - STRIPE_BITS)];
    pthread_mutex_lock(&stripe->lock);
    return stripe;
}

static bool charge(struct cache_table_entry *entry, size_t size)
{
    struct cache_budget *budget = entry->cache_table->budget;
    size += OVERHEAD;
    if (atomic_fetch_add(&budget->bytes, size) + size > budget->limit &&
        !entry->cache_table->may_overdraw) {
        budget->bytes -= size;
        /* One huge entry must not keep smaller ones out. */
        uint64_t usual = entry->cache_table->bytes / (entry->cache_table->entries + 1);
        entry->cache_table->refused_bytes = MIN(entry->bytes + size, 4 * usual);
        budget->was_full = true;
        return false;
    }
    entry->cache_table->bytes += size;
    entry->bytes += size;
    return true;
}

static struct cache_table_entry *claim(struct cache_table *cache_table, struct stripe *stripe,
                                       uint64_t key)
{
    struct cache_budget *budget = cache_table->budget;
    /* Refuse early: filling an entry needs the whole sample, where a crop would read less. */
    if (!cache_table->may_overdraw && !cache_budget_has_room(budget, cache_table->refused_bytes)) {
        if (!budget->was_full)
            budget->was_full = true;
        return NULL;
    }
    struct item *item = hash_table_add(&stripe->items, sizeof(*item), key);
    struct cache_table_entry *entry = item ? malloc(sizeof(*entry)) : NULL;
    if (entry)
        *entry = (struct cache_table_entry){cache_table, key, 1, .claimed_ns = now_ns(),
                                            .is_in_table = true};
    if (!entry || !charge(entry, sizeof(*entry) + sizeof(*item))) {
        hash_table_remove(&stripe->items, sizeof(*item), item);
        free(entry);
        return NULL;
    }
    return item->entry = entry;
}

static bool is_overdue(const struct cache_table_entry *entry)
{
    return entry->claimed_ns + FILL_TIMEOUT_NS < entry->cache_table->checked_ns;
}

static enum cache_table_answer look_up(struct cache_table *cache_table, uint64_t id, bool may_claim,
                                       struct cache_table_entry **found)
{
    uint64_t key = id + 1;
    struct stripe *stripe = lock_stripe(cache_table, key);
    const struct item *item = hash_table_find(&stripe->items, sizeof(*item), key);
    struct cache_table_entry *entry = item ? item->entry : NULL;
    enum cache_table_answer answer = !entry           ? CACHE_TABLE_CLAIMED
                                     : entry->content ? CACHE_TABLE_FOUND
                                                      : CACHE_TABLE_PENDING;
    if (answer == CACHE_TABLE_CLAIMED)
        entry = may_claim ? claim(cache_table, stripe, key) : NULL;
    else if (answer == CACHE_TABLE_PENDING && is_overdue(entry))
        entry = NULL;
    if (entry)
        entry->users++;
    pthread_mutex_unlock(&stripe->lock);
    *found = entry;
    return entry ? answer : CACHE_TABLE_DECLINED;
}

enum cache_table_answer cache_table_find(struct cache_table *cache_table, uint64_t id,
                                         struct cache_table_entry **found)
{
    return look_up(cache_table, id, true, found);
}

enum cache_table_answer cache_table_peek(struct cache_table *cache_table, uint64_t id,
                                         struct cache_table_entry **found)
{
    return look_up(cache_table, id, false, found);
}

void cache_table_retain(struct cache_table_entry *entry)
{
    entry->users++;
}

void cache_table_release(struct cache_table_entry *entry)
{
    if (!entry || atomic_fetch_sub(&entry->users, 1) > 1)
        return;
    for (struct allocation *allocation = entry->allocations, *next; allocation; allocation = next) {
        next = allocation->next;
        free(allocation);
    }
    entry->cache_table->bytes -= entry->bytes;
    entry->cache_table->budget->bytes -= entry->bytes;
    free(entry);
}

void *cache_table_allocate(struct cache_table_entry *entry, size_t size)
{
    size += sizeof(struct allocation);
    struct allocation *allocation = charge(entry, size) ? malloc(size) : NULL;
    if (!allocation)
        return NULL;
    allocation->next = entry->allocations;
    entry->allocations = allocation;
    return allocation->bytes;
}

void *cache_table_content(const struct cache_table_entry *entry)
{
    return entry->content;
}

/* Wakes the waiters of `entry`, or if it is NULL, the waiters of overdue entries. */
static void unlock_and_wake(struct stripe *stripe, const struct cache_table_entry *entry)
{
    struct waiters all = stripe->waiters, due = SLIST_HEAD_INITIALIZER(due);
    SLIST_INIT(&stripe->waiters);
    for (struct cache_table_waiter *waiter; (waiter = SLIST_FIRST(&all));) {
        SLIST_REMOVE_HEAD(&all, link);
        bool is_due = entry ? waiter->entry == entry : is_overdue(waiter->entry);
        struct waiters *list = is_due ? &due : &stripe->waiters;
        SLIST_INSERT_HEAD(list, waiter, link);
    }
    pthread_mutex_unlock(&stripe->lock);
    for (struct cache_table_waiter *waiter = SLIST_FIRST(&due), *next; waiter; waiter = next) {
        next = SLIST_NEXT(waiter, link);
        waiter->wake(waiter);
    }
}

void cache_table_wake_overdue(struct cache_table *cache_table, uint64_t now)
{
    cache_table->checked_ns = now;
    for (size_t i = 0; i < ARRAY_SIZE(cache_table->stripes); i++) {
        pthread_mutex_lock(&cache_table->stripes[i].lock);
        unlock_and_wake(&cache_table->stripes[i], NULL);
    }
}

void cache_table_publish(struct cache_table_entry *entry, void *content)
{
    struct stripe *stripe = lock_stripe(entry->cache_table, entry->key);
    entry->content = content;
    entry->cache_table->entries++;
    unlock_and_wake(stripe, entry);
}

static void unlink_entry(struct stripe *stripe, struct cache_table_entry *entry)
{
    hash_table_remove(&stripe->items, sizeof(struct item),
                      hash_table_find(&stripe->items, sizeof(struct item), entry->key));
    entry->is_in_table = false;
    entry->cache_table->entries -= entry->content != NULL;
}

void cache_table_withdraw(struct cache_table_entry *entry)
{
    struct stripe *stripe = lock_stripe(entry->cache_table, entry->key);
    if (entry->is_in_table) {
        unlink_entry(stripe, entry);
        entry->users--; /* the table's reference; the caller still has one */
    }
    unlock_and_wake(stripe, entry);
}

void cache_table_await(struct cache_table_entry *entry, struct cache_table_waiter *waiter)
{
    struct stripe *stripe = lock_stripe(entry->cache_table, entry->key);
    waiter->entry = entry;
    SLIST_INSERT_HEAD(&stripe->waiters, waiter, link);
    if (entry->is_in_table && !entry->content)
        pthread_mutex_unlock(&stripe->lock);
    else
        unlock_and_wake(stripe, entry);
}

/* Returns the unlinked entries as a list, to be released without the lock. */
static struct cache_table_entry *unlink_published(struct stripe *stripe, uint64_t wanted,
                                                  uint64_t *bytes)
{
    struct cache_table_entry *list = NULL;
    pthread_mutex_lock(&stripe->lock);
    for (size_t i = 0; i < stripe->items.capacity && *bytes < wanted;) {
        const struct item *item = hash_table_at(&stripe->items, sizeof(*item), i);
        struct cache_table_entry *entry = item ? item->entry : NULL;
        if (!entry || !entry->content) {
            i++;
            continue;
        }
        unlink_entry(stripe, entry);
        *bytes += entry->bytes;
        entry->next = list;
        list = entry;
    }
    pthread_mutex_unlock(&stripe->lock);
    return list;
}

uint64_t cache_table_shed(struct cache_table *cache_table, uint64_t wanted)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < ARRAY_SIZE(cache_table->stripes); i++) {
        struct cache_table_entry *entry =
            unlink_published(&cache_table->stripes[i], wanted, &bytes);
        for (struct cache_table_entry *next; entry; entry = next) {
            next = entry->next;
            cache_table_release(entry);
        }
    }
    return bytes;
}
