/*
 * The table behind each memory cache: entries by id, each filled once by the thread that claims it,
 * and all charged to one limit. Any thread.
 *
 * The table never evicts to admit. A shuffled epoch asks for every sample once before it asks for
 * any again, so a sample cache that did would lose each sample before its turn.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct shelf;
struct shelf_entry;

/* NULL if memory is short. */
struct shelf *shelf_new(void);

/* Accepts NULL. No entry may be in use. */
void shelf_free(struct shelf *shelf);

/* For an owner that makes room itself: entries are charged, but the limit refuses none. */
void shelf_allow_overdraft(struct shelf *shelf);

enum shelf_answer {
    SHELF_FOUND,
    SHELF_CLAIMED,  /* the caller fills the entry, and must publish or withdraw it */
    SHELF_PENDING,  /* another thread is filling the entry */
    SHELF_DECLINED, /* there is no entry, and so nothing to release */
};

/* Claims the entry if it is missing and there is room. `id` is below UINT64_MAX. */
enum shelf_answer shelf_find(struct shelf *shelf, uint64_t id, struct shelf_entry **found);

/* The same, but never claims. */
enum shelf_answer shelf_peek(struct shelf *shelf, uint64_t id, struct shelf_entry **found);

void shelf_retain(struct shelf_entry *entry);
void shelf_release(struct shelf_entry *entry);

/* Memory that lasts as long as the claimed entry does. NULL if there is no room. */
void *shelf_allocate(struct shelf_entry *entry, size_t size);
void shelf_publish(struct shelf_entry *entry, void *content);
void *shelf_content(const struct shelf_entry *entry);

/* Removes an entry from the table, published or not. The caller still has to release it. */
void shelf_withdraw(struct shelf_entry *entry);

struct shelf_waiter {
    SLIST_ENTRY(shelf_waiter) link;
    void (*wake)(struct shelf_waiter *waiter); /* on any thread, and perhaps at once */
    const struct shelf_entry *entry;
};

/* Wakes the waiter when the entry is published, withdrawn or overdue. */
void shelf_await(struct shelf_entry *entry, struct shelf_waiter *waiter);

/* Marks the entries whose fills have timed out as overdue. Lookups of those are declined. */
void shelf_wake_overdue(struct shelf *shelf, uint64_t now);

/* Evicts published entries of at least `wanted` bytes, if it has them. Returns their bytes. */
uint64_t shelf_shed(struct shelf *shelf, uint64_t wanted);

uint64_t shelf_bytes(const struct shelf *shelf);
uint64_t shelf_entries(const struct shelf *shelf);

/* These are about all tables together. Lowering the limit frees nothing. */
uint64_t shelves_bytes(void);
void shelves_set_limit(uint64_t bytes);
bool shelves_have_room(uint64_t bytes);

/* Whether the limit has refused an entry since the last call. */
bool shelves_were_full(void);
