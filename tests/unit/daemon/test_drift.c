/* Alerts and percentiles, on a trainer whose times are made up. */
#include <string.h>

#include "common/util.h"
#include "engine/stats/drift.h"
#include "tests/unit/unit.h"

#define BATCH_SIZE 10

static struct drift drift;
static struct tally tally;
static uint64_t now;

static void start(struct baseline baseline)
{
    drift_init(&drift, "a stream", &baseline, BATCH_SIZE, 1e-9);
    now = drift.began_ns;
}

struct stretch {
    unsigned windows;
    uint64_t step_ms, wait_ms;
    uint64_t rare_wait_ms, gpu_busy_ms;
};

/* Gives the kind of the one alert that is then raised. */
static const char *run(struct stretch stretch)
{
    for (unsigned step = 0; step < 20 * stretch.windows; step++) {
        uint64_t stall_ns = (stretch.wait_ms + (step % 20 ? 0 : stretch.rare_wait_ms)) * NS_PER_MS;
        tally_add_time(&tally, TALLY_STEP, stretch.step_ms * NS_PER_MS);
        tally_add_time(&tally, TALLY_WAIT, stall_ns + stretch.gpu_busy_ms * NS_PER_MS);
        tally_add_time(&tally, TALLY_GPU_BUSY_WAIT, stretch.gpu_busy_ms * NS_PER_MS);
        tally_add_delivery(&tally, &(struct delivery){.stall_ns = stall_ns, .rows = BATCH_SIZE});
        drift_look(&drift, &tally, now += NS_PER_S);
    }
    Wire__StreamStatus status = WIRE__STREAM_STATUS__INIT;
    drift_describe(&drift, now, &status);
    return status.n_alerts == 0 ? "" : status.n_alerts == 1 ? status.alerts[0]->kind : "several";
}

#define RUN(...) run((struct stretch){__VA_ARGS__})

START_TEST(a_rare_wait_alerts_after_three_windows_and_clears_after_three)
{
    start((struct baseline){.is_set = true, .wait_p99_seconds = 0.02});
    ck_assert_str_eq(RUN(9, 100, .rare_wait_ms = 25), "");
    ck_assert_str_eq(RUN(2, 100, .rare_wait_ms = 50), "");
    ck_assert_str_eq(RUN(1, .step_ms = 100), "");
    ck_assert_str_eq(RUN(2, 100, .rare_wait_ms = 50), "");
    ck_assert_str_eq(RUN(1, 100, .rare_wait_ms = 50), "slow_waits");
    ck_assert_str_eq(RUN(2, .step_ms = 100), "slow_waits");
    ck_assert_str_eq(RUN(1, .step_ms = 100), "");
}

START_TEST(throughput_that_falls_alerts_unless_the_model_is_the_cause)
{
    start((struct baseline){0});
    ck_assert_str_eq(RUN(5, 100, .wait_ms = 50), "");
    ck_assert_str_eq(RUN(5, .step_ms = 100), "");
    ck_assert_str_eq(RUN(5, 100, .wait_ms = 10), "");
    ck_assert_str_eq(RUN(30, 103, .wait_ms = 30), "falling_throughput");
    ck_assert_str_eq(RUN(5, .step_ms = 200), "");
    ck_assert_str_eq(RUN(5, 200, .gpu_busy_ms = 300), "");
    ck_assert_str_eq(RUN(3, 200, 200, .gpu_busy_ms = 300), "falling_throughput");
}

START_TEST(a_run_that_is_slow_from_its_start_is_held_to_its_baseline)
{
    start((struct baseline){true, .samples_per_second = 100, .wait_p99_seconds = 1,
                            .step_seconds = 0.1});
    ck_assert_str_eq(RUN(3, 100, .wait_ms = 30), "falling_throughput");
    ck_assert_str_eq(RUN(5, .step_ms = 300), "");
    ck_assert_str_eq(RUN(9, 100, .wait_ms = 30), "falling_throughput");
}

START_TEST(any_time_comes_back_from_its_bucket_within_six_percent)
{
    for (uint64_t ns = 1024; ns < UINT64_C(1) << 40; ns += ns / 97) {
        uint64_t counts[HISTOGRAM_BUCKETS] = {0};
        unsigned bucket = histogram_bucket(ns);
        counts[bucket] = 2;
        counts[0] = 98;
        ck_assert(histogram_end_ns(bucket - 1) <= ns && ns < histogram_end_ns(bucket));
        ck_assert_double_eq(histogram_quantile_seconds(counts, HISTOGRAM_BUCKETS, 0.98), 0);
        ck_assert_double_eq_tol(histogram_quantile_seconds(counts, HISTOGRAM_BUCKETS, 0.99) *
                                    NS_PER_S / (double)ns,
                                1, 0.063);
    }
    ck_assert_uint_eq(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_rare_wait_alerts_after_three_windows_and_clears_after_three);
    tcase_add_test(tests, throughput_that_falls_alerts_unless_the_model_is_the_cause);
    tcase_add_test(tests, a_run_that_is_slow_from_its_start_is_held_to_its_baseline);
    tcase_add_test(tests, any_time_comes_back_from_its_bucket_within_six_percent);
}
