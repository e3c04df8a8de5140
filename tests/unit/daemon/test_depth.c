/* The depth of the queue, on a model of storage: so many channels, each with one latency. */
#include "common/util.h"
#include "store/depth.h"
#include "tests/unit/unit.h"

#define MAX_CHANNELS 1000
#define READS 40000

struct outcome {
    double share_of_peak, mean_depth;
};

static struct depth depth;
static uint64_t now;

/* Reads end in the order that they began, and each waits for the one before on its channel. */
static struct outcome run(unsigned channels, uint64_t latency_ns)
{
    static uint64_t began[READS], ends[READS];
    uint64_t start = now, depths = 0;
    for (unsigned finished = 0, submitted = 0; finished < READS; finished++) {
        for (; submitted < READS && submitted - finished < depth.limit; submitted++) {
            began[submitted] = now;
            uint64_t free_ns = submitted >= channels ? ends[submitted - channels] : 0;
            ends[submitted] = MAX(now, free_ns) + latency_ns + submitted % 7 * latency_ns / 100;
        }
        depths += submitted - finished;
        now = MAX(now, ends[finished]);
        depth_note(&depth, began[finished], now);
    }
    double peak_ns = (double)READS * (double)latency_ns / MIN(channels, DEPTH_MOST);
    return (struct outcome){peak_ns / (double)(now - start), (double)depths / READS};
}

START_TEST(storage_is_kept_busy_without_a_long_queue)
{
    static const unsigned channels[] = {1, 4, 12, 32, MAX_CHANNELS};
    depth_init(&depth, now);
    struct outcome outcome = run(channels[_i], 5 * NS_PER_MS);
    ck_assert_double_gt(outcome.share_of_peak, 0.85);
    ck_assert_double_le(outcome.mean_depth, 4 * MAX(channels[_i], DEPTH_LEAST));
}

START_TEST(it_backs_off_while_others_take_the_storage_and_then_comes_back)
{
    depth_init(&depth, now);
    ck_assert_double_gt(run(32, NS_PER_MS).mean_depth, 64);
    ck_assert_double_lt(run(2, NS_PER_MS).mean_depth, 16);
    ck_assert_double_gt(run(32, NS_PER_MS).share_of_peak, 0.85);
}

START_TEST(storage_that_is_only_further_away_gets_no_fewer)
{
    depth_init(&depth, now);
    run(32, NS_PER_MS / 10);
    ck_assert_double_gt(run(32, 10 * NS_PER_MS).share_of_peak, 0.8);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, storage_is_kept_busy_without_a_long_queue, 0, 5);
    tcase_add_test(tests, it_backs_off_while_others_take_the_storage_and_then_comes_back);
    tcase_add_test(tests, storage_that_is_only_further_away_gets_no_fewer);
}
