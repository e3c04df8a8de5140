#include "storage/shelf.h"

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

SLIST_HEAD(waiters, shelf_waiter);

struct shelf_entry {
    struct shelf *shelf;
    uint64_t key;      /* its id plus one */
    atomic_uint users; /* the table counts as one */
    uint64_t bytes, claimed_ns;
    struct allocation *allocations;

    /* Its stripe's lock guards these. */
    struct shelf_entry *next; /* in a list of evicted entries */
    void *content;            /* NULL until it is published */
    bool is_shelved;
};

struct item {
    uint64_t key;
    struct shelf_entry *entry;
};

struct stripe {
    pthread_mutex_t lock;
    struct hash_table items;
    struct waiters waiters;
    char own_cache_line[64];
};

struct shelf {
    _Atomic uint64_t bytes, entries;
    _Atomic uint64_t refused_bytes; /* of the last entry that did not fit */
    _Atomic uint64_t checked_ns;    /* for overdue entries */
    bool may_overdraw;
    struct stripe stripes[1 << STRIPE_BITS];
};

static _Atomic uint64_t total_bytes, total_limit;
static atomic_bool was_full;

uint64_t shelves_bytes(void)
{
    return total_bytes;
}

void shelves_set_limit(uint64_t bytes)
{
    total_limit = bytes;
}

bool shelves_have_room(uint64_t bytes)
{
    return total_bytes + bytes <= total_limit;
}

bool shelves_were_full(void)
{
    return atomic_exchange(&was_full, false);
}

uint64_t shelf_bytes(const struct shelf *shelf)
{
    return shelf->bytes;
}

uint64_t shelf_entries(const struct shelf *shelf)
{
    return shelf->entries;
}

struct shelf *shelf_new(void)
{
    struct shelf *shelf = calloc(1, sizeof(*shelf));
    for (size_t i = 0; shelf && i < ARRAY_SIZE(shelf->stripes); i++)
        pthread_mutex_init(&shelf->stripes[i].lock, NULL);
    return shelf;
}

void shelf_free(struct shelf *shelf)
{
    if (!shelf)
        return;
    shelf_shed(shelf, UINT64_MAX);
    for (size_t i = 0; i < ARRAY_SIZE(shelf->stripes); i++)
        hash_table_cleanup(&shelf->stripes[i].items);
    free(shelf);
}

void shelf_allow_overdraft(struct shelf *shelf)
{
    shelf->may_overdraw = true;
}

static struct stripe *lock_stripe(struct shelf *shelf, uint64_t key)
{
    struct stripe *stripe =
        &shelf->stripes[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - STRIPE_BITS)];
    pthread_mutex_lock(&stripe->lock);
    return stripe;
}

static bool charge(struct shelf_entry *entry, size_t size)
{
    size += OVERHEAD;
    if (atomic_fetch_add(&total_bytes, size) + size > total_limit && !entry->shelf->may_overdraw) {
        total_bytes -= size;
        /* One huge entry must not keep smaller ones out. */
        uint64_t usual = entry->shelf->bytes / (entry->shelf->entries + 1);
        entry->shelf->refused_bytes = MIN(entry->bytes + size, 4 * usual);
        was_full = true;
        return false;
    }
    entry->shelf->bytes += size;
    entry->bytes += size;
    return true;
}

static struct shelf_entry *claim(struct shelf *shelf, struct stripe *stripe, uint64_t key)
{
    /* Refuse early: filling an entry needs the whole sample, where a crop would read less. */
    if (!shelf->may_overdraw && !shelves_have_room(shelf->refused_bytes)) {
        if (!was_full)
            was_full = true;
        return NULL;
    }
    struct item *item = hash_table_add(&stripe->items, sizeof(*item), key);
    struct shelf_entry *entry = item ? malloc(sizeof(*entry)) : NULL;
    if (entry)
        *entry = (struct shelf_entry){shelf, key, 1, .claimed_ns = now_ns(), .is_shelved = true};
    if (!entry || !charge(entry, sizeof(*entry) + sizeof(*item))) {
        hash_table_remove(&stripe->items, sizeof(*item), item);
        free(entry);
        return NULL;
    }
    return item->entry = entry;
}

static bool is_overdue(const struct shelf_entry *entry)
{
    return entry->claimed_ns + FILL_TIMEOUT_NS < entry->shelf->checked_ns;
}

static enum shelf_answer look_up(struct shelf *shelf, uint64_t id, bool may_claim,
                                 struct shelf_entry **found)
{
    uint64_t key = id + 1;
    struct stripe *stripe = lock_stripe(shelf, key);
    const struct item *item = hash_table_find(&stripe->items, sizeof(*item), key);
    struct shelf_entry *entry = item ? item->entry : NULL;
    enum shelf_answer answer = !entry           ? SHELF_CLAIMED
                               : entry->content ? SHELF_FOUND
                                                : SHELF_PENDING;
    if (answer == SHELF_CLAIMED)
        entry = may_claim ? claim(shelf, stripe, key) : NULL;
    else if (answer == SHELF_PENDING && is_overdue(entry))
        entry = NULL;
    if (entry)
        entry->users++;
    pthread_mutex_unlock(&stripe->lock);
    *found = entry;
    return entry ? answer : SHELF_DECLINED;
}

enum shelf_answer shelf_find(struct shelf *shelf, uint64_t id, struct shelf_entry **found)
{
    return look_up(shelf, id, true, found);
}

enum shelf_answer shelf_peek(struct shelf *shelf, uint64_t id, struct shelf_entry **found)
{
    return look_up(shelf, id, false, found);
}

void shelf_retain(struct shelf_entry *entry)
{
    entry->users++;
}

void shelf_release(struct shelf_entry *entry)
{
    if (!entry || atomic_fetch_sub(&entry->users, 1) > 1)
        return;
    for (struct allocation *allocation = entry->allocations, *next; allocation; allocation = next) {
        next = allocation->next;
        free(allocation);
    }
    entry->shelf->bytes -= entry->bytes;
    total_bytes -= entry->bytes;
    free(entry);
}

void *shelf_allocate(struct shelf_entry *entry, size_t size)
{
    size += sizeof(struct allocation);
    struct allocation *allocation = charge(entry, size) ? malloc(size) : NULL;
    if (!allocation)
        return NULL;
    allocation->next = entry->allocations;
    entry->allocations = allocation;
    return allocation->bytes;
}

void *shelf_content(const struct shelf_entry *entry)
{
    return entry->content;
}

/* Wakes the waiters of `entry`, or if it is NULL, the waiters of overdue entries. */
static void unlock_and_wake(struct stripe *stripe, const struct shelf_entry *entry)
{
    struct waiters all = stripe->waiters, due = SLIST_HEAD_INITIALIZER(due);
    SLIST_INIT(&stripe->waiters);
    for (struct shelf_waiter *waiter; (waiter = SLIST_FIRST(&all));) {
        SLIST_REMOVE_HEAD(&all, link);
        bool is_due = entry ? waiter->entry == entry : is_overdue(waiter->entry);
        struct waiters *list = is_due ? &due : &stripe->waiters;
        SLIST_INSERT_HEAD(list, waiter, link);
    }
    pthread_mutex_unlock(&stripe->lock);
    for (struct shelf_waiter *waiter = SLIST_FIRST(&due), *next; waiter; waiter = next) {
        next = SLIST_NEXT(waiter, link);
        waiter->wake(waiter);
    }
}

void shelf_wake_overdue(struct shelf *shelf, uint64_t now)
{
    shelf->checked_ns = now;
    for (size_t i = 0; i < ARRAY_SIZE(shelf->stripes); i++) {
        pthread_mutex_lock(&shelf->stripes[i].lock);
        unlock_and_wake(&shelf->stripes[i], NULL);
    }
}

void shelf_publish(struct shelf_entry *entry, void *content)
{
    struct stripe *stripe = lock_stripe(entry->shelf, entry->key);
    entry->content = content;
    entry->shelf->entries++;
    unlock_and_wake(stripe, entry);
}

static void unlink_entry(struct stripe *stripe, struct shelf_entry *entry)
{
    hash_table_remove(&stripe->items, sizeof(struct item),
                      hash_table_find(&stripe->items, sizeof(struct item), entry->key));
    entry->is_shelved = false;
    entry->shelf->entries -= entry->content != NULL;
}

void shelf_withdraw(struct shelf_entry *entry)
{
    struct stripe *stripe = lock_stripe(entry->shelf, entry->key);
    if (entry->is_shelved) {
        unlink_entry(stripe, entry);
        entry->users--; /* the table's reference; the caller still has one */
    }
    unlock_and_wake(stripe, entry);
}

void shelf_await(struct shelf_entry *entry, struct shelf_waiter *waiter)
{
    struct stripe *stripe = lock_stripe(entry->shelf, entry->key);
    waiter->entry = entry;
    SLIST_INSERT_HEAD(&stripe->waiters, waiter, link);
    if (entry->is_shelved && !entry->content)
        pthread_mutex_unlock(&stripe->lock);
    else
        unlock_and_wake(stripe, entry);
}

/* Returns the unlinked entries as a list, to be released without the lock. */
static struct shelf_entry *unlink_published(struct stripe *stripe, uint64_t wanted, uint64_t *bytes)
{
    struct shelf_entry *list = NULL;
    pthread_mutex_lock(&stripe->lock);
    for (size_t i = 0; i < stripe->items.capacity && *bytes < wanted;) {
        const struct item *item = hash_table_at(&stripe->items, sizeof(*item), i);
        struct shelf_entry *entry = item ? item->entry : NULL;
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

uint64_t shelf_shed(struct shelf *shelf, uint64_t wanted)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < ARRAY_SIZE(shelf->stripes); i++) {
        struct shelf_entry *entry = unlink_published(&shelf->stripes[i], wanted, &bytes);
        for (struct shelf_entry *next; entry; entry = next) {
            next = entry->next;
            shelf_release(entry);
        }
    }
    return bytes;
}
