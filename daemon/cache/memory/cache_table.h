/*
 * The table behind each memory cache: entries by id, each filled once by the thread that claims it,
 * and charged to a budget. Any thread.
 *
 * The table never evicts to admit. A shuffled epoch asks for every sample once before it asks for
 * any again, so a sample cache that did would lose each sample before its turn.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct cache_table;
struct cache_table_entry;

/* Starts zeroed. Tables share it. Lowering the limit frees nothing. */
struct cache_budget {
    _Atomic uint64_t bytes, limit;
    atomic_bool was_full; /* set when the limit refuses an entry, and cleared by the owner */
};

static inline bool cache_budget_has_room(const struct cache_budget *budget, uint64_t bytes)
{
    return budget->bytes + bytes <= budget->limit;
}

/* `budget` must outlive the table. NULL if memory is short. */
struct cache_table *cache_table_new(struct cache_budget *budget);
const struct cache_budget *cache_table_budget(const struct cache_table *cache_table);

/* Accepts NULL. No entry may be in use. */
void cache_table_free(struct cache_table *cache_table);

/* For an owner that makes room itself: entries are charged, but the limit refuses none. */
void cache_table_allow_overdraft(struct cache_table *cache_table);

enum cache_table_answer {
    CACHE_TABLE_FOUND,
    CACHE_TABLE_CLAIMED,  /* the caller fills the entry, and must publish or withdraw it */
    CACHE_TABLE_PENDING,  /* another thread is filling the entry */
    CACHE_TABLE_DECLINED, /* there is no entry, and so nothing to release */
};

/* Claims the entry if it is missing and there is room. `id` is below UINT64_MAX. */
enum cache_table_answer cache_table_find(struct cache_table *cache_table, uint64_t id,
                                         struct cache_table_entry **found);

/* The same, but never claims. */
enum cache_table_answer cache_table_peek(struct cache_table *cache_table, uint64_t id,
                                         struct cache_table_entry **found);

void cache_table_retain(struct cache_table_entry *entry);
void cache_table_release(struct cache_table_entry *entry);

/* Memory that lasts as long as the claimed entry does. NULL if there is no room. */
void *cache_table_allocate(struct cache_table_entry *entry, size_t size);
void cache_table_publish(struct cache_table_entry *entry, void *content);
void *cache_table_content(const struct cache_table_entry *entry);

/* Removes an entry from the table, published or not. The caller still has to release it. */
void cache_table_withdraw(struct cache_table_entry *entry);

struct cache_table_waiter {
    SLIST_ENTRY(cache_table_waiter) link;
    void (*wake)(struct cache_table_waiter *waiter); /* on any thread, and perhaps at once */
    const struct cache_table_entry *entry;
};

/* Wakes the waiter when the entry is published, withdrawn or overdue. */
void cache_table_await(struct cache_table_entry *entry, struct cache_table_waiter *waiter);

/* Marks the entries whose fills have timed out as overdue. Lookups of those are declined. */
void cache_table_wake_overdue(struct cache_table *cache_table, uint64_t now);

/* Evicts published entries of at least `wanted` bytes, if it has them. Returns their bytes. */
uint64_t cache_table_shed(struct cache_table *cache_table, uint64_t wanted);

uint64_t cache_table_bytes(const struct cache_table *cache_table);
uint64_t cache_table_entries(const struct cache_table *cache_table);
