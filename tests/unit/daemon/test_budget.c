#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "common/util.h"
#include "field/budget.h"
#include "tests/unit/unit.h"

static struct budget budget = BUDGET_INIT;

struct waiter {
    pthread_t thread;
    size_t bytes;
};

static void *acquire(void *argument)
{
    budget_acquire(&budget, ((struct waiter *)argument)->bytes);
    return NULL;
}

static struct budget snapshot(void)
{
    pthread_mutex_lock(&budget.lock);
    struct budget copy = {.used = budget.used, .next_ticket = budget.next_ticket};
    pthread_mutex_unlock(&budget.lock);
    return copy;
}

/* Returns once the waiter has been served or has gone to sleep. */
static void queue_up(struct waiter *waiter, size_t bytes)
{
    uint64_t ticket = snapshot().next_ticket;
    waiter->bytes = bytes;
    ck_assert_int_eq(pthread_create(&waiter->thread, NULL, acquire, waiter), 0);
    while (snapshot().next_ticket == ticket)
        usleep(100);
}

START_TEST(an_oversize_claim_runs_alone_and_is_not_overtaken)
{
    struct waiter oversize, small;
    budget_set_limit(&budget, 100);
    budget_acquire(&budget, 10);
    queue_up(&oversize, 500);
    queue_up(&small, 1);
    budget_acquire(&budget, 0);
    ck_assert_uint_eq(snapshot().used, 10);

    budget_release(&budget, 10);
    pthread_join(oversize.thread, NULL);
    ck_assert_uint_eq(snapshot().used, 500);
    budget_release(&budget, 500);
    pthread_join(small.thread, NULL);
    ck_assert_uint_eq(snapshot().used, 1);
    budget_release(&budget, 1);
}

START_TEST(raising_the_limit_lets_a_waiter_in)
{
    struct waiter waiter;
    budget_set_limit(&budget, 100);
    budget_acquire(&budget, 60);
    queue_up(&waiter, 60);
    ck_assert_uint_eq(snapshot().used, 60);
    budget_set_limit(&budget, 120);
    pthread_join(waiter.thread, NULL);
    ck_assert_uint_eq(snapshot().used, 120);
    budget_release(&budget, 120);
}

static atomic_size_t in_use;
static atomic_bool exceeded;

static void *churn(void *argument)
{
    for (size_t i = 0; i < 300; i++) {
        size_t bytes = 1 + i * 7 % 60;
        budget_acquire(&budget, bytes);
        if (atomic_fetch_add(&in_use, bytes) + bytes > 100)
            exceeded = true;
        usleep(1);
        in_use -= bytes;
        budget_release(&budget, bytes);
    }
    return NULL;
}

START_TEST(many_threads_stay_within_the_limit)
{
    pthread_t threads[8];
    budget_set_limit(&budget, 100);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, NULL), 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert(!exceeded);
    ck_assert_uint_eq(snapshot().used, 0);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_oversize_claim_runs_alone_and_is_not_overtaken);
    tcase_add_test(tests, raising_the_limit_lets_a_waiter_in);
    tcase_add_test(tests, many_threads_stay_within_the_limit);
}
