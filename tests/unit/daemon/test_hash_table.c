#include "common/cleanup.h"
#include "common/hash_table.h"
#include "order/draw.h"
#include "tests/unit/unit.h"

struct item {
    uint64_t key, value;
};

#define MAX_KEYS 3000

START_TEST(agrees_with_an_array_through_adds_and_removals)
{
    static const uint64_t key_counts[] = {3, 12, 100, MAX_KEYS};
    uint64_t keys = key_counts[_i], expected[MAX_KEYS] = {0}, count = 0, wrong = 0;
    AUTO(hash_table) struct hash_table table = {0};
    for (uint64_t step = 1; step < 100000; step++) {
        uint64_t draw = mix64(step), number = draw % keys, key = (number + 1) << 17 * _i;
        struct item *item = hash_table_find(&table, sizeof(*item), key);
        wrong += (item ? item->value : 0) != expected[number];
        count -= expected[number] != 0;
        expected[number] = draw >> 62 ? step : 0;
        count += expected[number] != 0;
        if (expected[number])
            ((struct item *)hash_table_add(&table, sizeof(*item), key))->value = step;
        else
            hash_table_remove(&table, sizeof(*item), item);
        wrong += table.count != count;
    }
    ck_assert_uint_eq(wrong, 0);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, agrees_with_an_array_through_adds_and_removals, 0, 4);
}
