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
struct warmth {
    _Atomic uint64_t cold_until_ns; /* reset to 0 once passed, to save reading the clock */
    _Atomic uint64_t spell_ns;
};

static inline bool warmth_is_cold(struct warmth *warmth)
{
    uint64_t until_ns = warmth->cold_until_ns;
    if (until_ns == 0)
        return false;
    return now_ns() < until_ns ||
           !atomic_compare_exchange_strong(&warmth->cold_until_ns, &until_ns, 0);
}

static inline void warmth_note_hit(struct warmth *warmth)
{
    uint64_t spell_ns = warmth->spell_ns;
    if (spell_ns > SHORTEST_COLD_SPELL_NS / 4)
        warmth->spell_ns = spell_ns - spell_ns / 8;
}

static inline void warmth_note_miss(struct warmth *warmth)
{
    uint64_t spell_ns =
        MIN(MAX(4 * warmth->spell_ns, SHORTEST_COLD_SPELL_NS), LONGEST_COLD_SPELL_NS);
    warmth->spell_ns = spell_ns;
    warmth->cold_until_ns = now_ns() + spell_ns;
}

static inline void warmth_stay_cold(struct warmth *warmth, uint64_t until_ns)
{
    warmth->cold_until_ns = until_ns;
}
