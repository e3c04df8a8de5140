/*
 * A hash table of fixed-size items, with open addressing. Each item begins with its key: a uint64_t
 * that is never 0. Adding or removing an item may move the others. The caller does any locking.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Starts zeroed. Every call passes the same `item_size`. */
struct hash_table {
    uint8_t *items;
    size_t capacity, count; /* the capacity is 0 or a power of two */
};

static inline void hash_table_cleanup(struct hash_table *table)
{
    free(table->items);
    *table = (struct hash_table){0};
}

static inline uint64_t *hash_table_slot(const struct hash_table *table, size_t item_size,
                                        size_t index)
{
    return (uint64_t *)(table->items + (index & (table->capacity - 1)) * item_size);
}

/* For iterating up to the capacity. NULL for an empty slot. */
static inline void *hash_table_at(const struct hash_table *table, size_t item_size, size_t index)
{
    uint64_t *slot = hash_table_slot(table, item_size, index);
    return *slot ? slot : NULL;
}

/* Mixes the key, which may be a counter. */
static inline size_t hash_table_home(uint64_t key)
{
    return (size_t)((key ^ key >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32);
}

/* The key's slot, or the empty one where it belongs. */
static inline uint64_t *hash_table_probe(const struct hash_table *table, size_t item_size,
                                         uint64_t key)
{
    for (size_t index = hash_table_home(key);; index++) {
        uint64_t *slot = hash_table_slot(table, item_size, index);
        if (*slot == key || !*slot)
            return slot;
    }
}

/* NULL if the key is missing. */
static inline void *hash_table_find(const struct hash_table *table, size_t item_size, uint64_t key)
{
    uint64_t *slot = table->count ? hash_table_probe(table, item_size, key) : NULL;
    return slot && *slot ? slot : NULL;
}

/* Makes room for `count` items in all. False if memory is short. */
static inline bool hash_table_reserve(struct hash_table *table, size_t item_size, size_t count)
{
    struct hash_table grown = {.capacity = table->capacity ?: 4, .count = table->count};
    while (count > grown.capacity / 4 * 3)
        grown.capacity *= 2;
    if (grown.capacity == table->capacity)
        return true;
    if (!(grown.items = calloc(grown.capacity, item_size)))
        return false;
    for (size_t i = 0; i < table->capacity; i++) {
        const uint64_t *item = hash_table_at(table, item_size, i);
        if (item)
            memcpy(hash_table_probe(&grown, item_size, *item), item, item_size);
    }
    free(table->items);
    *table = grown;
    return true;
}

/* Finds the key's item, or adds one that is zeroed but for the key. NULL if memory is short. */
static inline void *hash_table_add(struct hash_table *table, size_t item_size, uint64_t key)
{
    uint64_t *slot = hash_table_find(table, item_size, key);
    if (slot || !hash_table_reserve(table, item_size, table->count + 1))
        return slot;
    slot = hash_table_probe(table, item_size, key);
    *slot = key;
    table->count++;
    return slot;
}

/* Accepts NULL. A later item may move into the slot, so an iteration looks at the slot again. */
static inline void hash_table_remove(struct hash_table *table, size_t item_size, void *item)
{
    if (!item)
        return;
    size_t gap = (size_t)((uint8_t *)item - table->items) / item_size, mask = table->capacity - 1;
    const uint64_t *next;
    for (size_t index = gap + 1; (next = hash_table_at(table, item_size, index)); index++) {
        /* An item whose probe passes through the gap must fill it, or it would be lost. */
        if (((index - hash_table_home(*next)) & mask) >= index - gap) {
            memcpy(hash_table_slot(table, item_size, gap), next, item_size);
            gap = index;
        }
    }
    memset(hash_table_slot(table, item_size, gap), 0, item_size);
    table->count--;
}
