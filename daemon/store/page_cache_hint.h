/*
 * The page-cache hint: whether a stream's files are likely to be in the page cache. After a miss,
 * rows are read ahead for a period that is short for a stray miss, and grows while about one read
 * in ten misses. Any thread; an update that is lost in a race does no harm.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "common/util.h"

#define SHORTEST_COLD_SPELL_NS NS_PER_MS
#define LONGEST_COLD_SPELL_NS (2 * NS_PER_S)

/* Starts zeroed. */
struct page_cache_hint {
    _Atomic uint64_t cold_until_ns; /* reset to 0 once passed, to save reading the clock */
    _Atomic uint64_t spell_ns;
};

static inline bool page_cache_hint_is_cold(struct page_cache_hint *page_cache_hint)
{
    uint64_t until_ns = page_cache_hint->cold_until_ns;
    if (until_ns == 0)
        return false;
    return now_ns() < until_ns ||
           !atomic_compare_exchange_strong(&page_cache_hint->cold_until_ns, &until_ns, 0);
}

static inline void page_cache_hint_note_hit(struct page_cache_hint *page_cache_hint)
{
    uint64_t spell_ns = page_cache_hint->spell_ns;
    if (spell_ns > SHORTEST_COLD_SPELL_NS / 4)
        page_cache_hint->spell_ns = spell_ns - spell_ns / 8;
}

static inline void page_cache_hint_note_miss(struct page_cache_hint *page_cache_hint)
{
    uint64_t spell_ns =
        MIN(MAX(4 * page_cache_hint->spell_ns, SHORTEST_COLD_SPELL_NS), LONGEST_COLD_SPELL_NS);
    page_cache_hint->spell_ns = spell_ns;
    page_cache_hint->cold_until_ns = now_ns() + spell_ns;
}

static inline void page_cache_hint_stay_cold(struct page_cache_hint *page_cache_hint,
                                             uint64_t until_ns)
{
    page_cache_hint->cold_until_ns = until_ns;
}
