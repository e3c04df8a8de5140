/* Answers a CacheQuery, for `feedctl cache`. */
#pragma once

#include "cache/disk/disk_cache.h"
#include "proto/channel.h"

/* Drops what the query names, and lists the caches in memory and on disk. Blocks. */
int caches_answer(const Wire__CacheQuery *query, struct disk_cache *disk_cache,
                  Wire__Caches **answer, struct error *error);
