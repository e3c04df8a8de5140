#include "store/page_cache_hint.h"
#include "tests/unit/unit.h"

static uint64_t spell_after_misses(unsigned hits_between)
{
    struct page_cache_hint page_cache_hint = {0};
    for (unsigned miss = 0; miss < 100; miss++) {
        for (unsigned hit = 0; hit < hits_between; hit++)
            page_cache_hint_note_hit(&page_cache_hint);
        page_cache_hint_note_miss(&page_cache_hint);
    }
    return page_cache_hint.spell_ns;
}

START_TEST(stray_misses_cost_the_shortest_spell)
{
    ck_assert_uint_eq(spell_after_misses(20), SHORTEST_COLD_SPELL_NS);
}

START_TEST(frequent_misses_reach_the_longest_spell)
{
    ck_assert_uint_eq(spell_after_misses(0), LONGEST_COLD_SPELL_NS);
    ck_assert_uint_eq(spell_after_misses(5), LONGEST_COLD_SPELL_NS);
}

START_TEST(a_spell_ends)
{
    struct page_cache_hint page_cache_hint = {0};
    ck_assert(!page_cache_hint_is_cold(&page_cache_hint));
    page_cache_hint_stay_cold(&page_cache_hint, UINT64_MAX);
    ck_assert(page_cache_hint_is_cold(&page_cache_hint));
    page_cache_hint_stay_cold(&page_cache_hint, now_ns() - 1);
    ck_assert(!page_cache_hint_is_cold(&page_cache_hint));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, stray_misses_cost_the_shortest_spell);
    tcase_add_test(tests, frequent_misses_reach_the_longest_spell);
    tcase_add_test(tests, a_spell_ends);
}
