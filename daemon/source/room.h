/*
 * Keeps the unpacked shards in the cache folder within their budget, across all the processes that
 * share it. A shard is kept from eviction by a lock on one byte of a common file, so that one
 * descriptor holds any number of shards, and a process that dies holds none.
 */
#pragma once

#include "source/cache.h"

#define ROOM_KIND "shards"
#define ROOM_KEY_MASK (UINT64_MAX >> 2) /* keys are file offsets */

/* Call before any dataset opens. 0 is the default: half of the space that the shards could have. */
void room_set_budget(uint64_t bytes);

/* A descriptor for room_hold(). Closing it lets go of every shard. */
int room_open_holds(const char *cache_dir, struct error *error);
int room_hold(int holds_fd, uint64_t key, struct error *error);

/* Lengthens a held file, first evicting the least recently used of those that no one holds. */
int room_grow(const char *cache_dir, int fd, uint64_t size, uint64_t extra, struct error *error);

/* cache_commit(), but never during a listing, which could miss a file that is being renamed. */
int room_commit(const char *cache_dir, struct cache_claim *claim, struct error *error);
