/* Forwards to the disk cache, for the callers that still pass its folder's path. */
#pragma once

#include "cache/disk/disk_cache.h"
#include "source/source.h"

#define ROOM_STAGED "staged"
#define ROOM_KEY_MASK UINT64_MAX

void room_set_budget(uint64_t bytes);
struct disk_cache *disk_cache_at(const char *cache_dir);
struct cache_request source_cache_request(const struct source_request *request);

int room_open_holds(const char *cache_dir, struct error *error);
int room_hold(int holds_fd, uint64_t key, struct error *error);
int room_grow_staged(const char *cache_dir, int fd, uint64_t size, uint64_t extra,
                     struct error *error);
int cache_locate(const struct source_request *request, const char *kind, uint64_t key,
                 struct cache_claim *claim, struct error *error);
