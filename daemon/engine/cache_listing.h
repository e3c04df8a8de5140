/* Answers a CacheQuery, for `feedctl cache`. */
#pragma once

#include "proto/channel.h"

/* Drops what the query names, and lists the caches in memory and on disk. Blocks. */
int caches_answer(const Wire__CacheQuery *query, const char *cache_dir, Wire__Caches **answer,
                  struct error *error);
