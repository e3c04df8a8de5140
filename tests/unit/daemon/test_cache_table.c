#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "cache/memory/cache_table.h"
#include "common/util.h"
#include "tests/unit/unit.h"

#define SAMPLES 3000
#define SAMPLE_SIZE 1000

static struct cache_table *cache_table;
static struct cache_budget budget;
static atomic_uint made, wrong;
static atomic_bool is_shedding;

struct sleeper {
    struct cache_table_waiter waiter;
    sem_t woken;
};

static void wake(struct cache_table_waiter *waiter)
{
    sem_post(&CONTAINER_OF(waiter, struct sleeper, waiter)->woken);
}

static void make(struct cache_table_entry *entry, uint64_t id, size_t size)
{
    uint64_t *content = cache_table_allocate(entry, size);
    if (!content) {
        cache_table_withdraw(entry);
        return;
    }
    *content = id;
    made++;
    cache_table_publish(entry, content);
}

static enum cache_table_answer get(uint64_t id, size_t size)
{
    for (;;) {
        struct cache_table_entry *entry;
        enum cache_table_answer answer = cache_table_find(cache_table, id, &entry);
        if (answer == CACHE_TABLE_CLAIMED) {
            make(entry, id, size);
        } else if (answer == CACHE_TABLE_FOUND) {
            wrong += *(uint64_t *)cache_table_content(entry) != id;
        } else if (answer == CACHE_TABLE_PENDING) {
            struct sleeper sleeper = {.waiter.wake = wake};
            sem_init(&sleeper.woken, 0, 0);
            cache_table_await(entry, &sleeper.waiter);
            sem_wait(&sleeper.woken);
        }
        cache_table_release(entry);
        if (answer != CACHE_TABLE_PENDING)
            return answer;
    }
}

static void *run_epochs(void *argument)
{
    for (uint64_t i = 0; i < 3 * SAMPLES; i++) {
        get(i % SAMPLES, SAMPLE_SIZE);
        if (is_shedding && i % 100 == 0)
            cache_table_shed(cache_table, 50 * SAMPLE_SIZE);
    }
    return NULL;
}

START_TEST(threads_make_each_entry_once_unless_it_is_shed)
{
    cache_table = cache_table_new(&budget);
    budget.limit = GIB;
    is_shedding = _i;
    pthread_t threads[6];
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_epochs, NULL), 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(wrong, 0);
    ck_assert(is_shedding ? made > SAMPLES : made == SAMPLES);
    cache_table_free(cache_table);
    ck_assert_uint_eq(budget.bytes, 0);
}

START_TEST(one_that_is_too_large_keeps_no_other_out)
{
    cache_table = cache_table_new(&budget);
    budget.limit = MIB;
    for (uint64_t id = 0; id < 100; id++)
        get(id, id % 10 == 0 ? 2 * MIB : SAMPLE_SIZE);
    ck_assert_uint_eq(cache_table_entries(cache_table), 90);
    ck_assert(atomic_exchange(&budget.was_full, false));
    cache_table_free(cache_table);
}

START_TEST(an_entry_in_use_outlives_its_shedding)
{
    cache_table = cache_table_new(&budget);
    budget.limit = MIB;
    get(7, SAMPLE_SIZE);
    struct cache_table_entry *entry;
    ck_assert_int_eq(cache_table_find(cache_table, 7, &entry), CACHE_TABLE_FOUND);
    ck_assert_uint_gt(cache_table_shed(cache_table, UINT64_MAX), SAMPLE_SIZE);
    ck_assert_uint_eq(*(uint64_t *)cache_table_content(entry), 7);
    ck_assert_uint_gt(budget.bytes, SAMPLE_SIZE);
    cache_table_release(entry);
    ck_assert_uint_eq(budget.bytes, 0);
    cache_table_free(cache_table);
}

START_TEST(no_one_waits_for_ever_on_a_maker_that_is_stuck)
{
    cache_table = cache_table_new(&budget);
    budget.limit = MIB;
    struct cache_table_entry *stuck, *awaited;
    ck_assert_int_eq(cache_table_find(cache_table, 7, &stuck), CACHE_TABLE_CLAIMED);
    ck_assert_int_eq(cache_table_find(cache_table, 7, &awaited), CACHE_TABLE_PENDING);
    struct sleeper sleeper = {.waiter.wake = wake};
    sem_init(&sleeper.woken, 0, 0);
    cache_table_await(awaited, &sleeper.waiter);
    cache_table_wake_overdue(cache_table, now_ns());
    ck_assert_int_eq(sem_trywait(&sleeper.woken), -1);
    cache_table_wake_overdue(cache_table, now_ns() + 6 * NS_PER_S);
    ck_assert_int_eq(sem_trywait(&sleeper.woken), 0);
    cache_table_release(awaited);
    ck_assert_int_eq(cache_table_find(cache_table, 7, &awaited), CACHE_TABLE_DECLINED);
    cache_table_withdraw(stuck);
    cache_table_release(stuck);
    cache_table_free(cache_table);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, threads_make_each_entry_once_unless_it_is_shed, 0, 2);
    tcase_add_test(tests, one_that_is_too_large_keeps_no_other_out);
    tcase_add_test(tests, no_one_waits_for_ever_on_a_maker_that_is_stuck);
    tcase_add_test(tests, an_entry_in_use_outlives_its_shedding);
}
