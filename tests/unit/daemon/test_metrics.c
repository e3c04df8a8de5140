/* What a live daemon does not readily show. tests/system/monitoring/test_metrics.py has the rest.
 */
#include <math.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "metrics/metrics.h"
#include "proto/histogram.h"
#include "tests/unit/unit.h"

#define ENGINES 3
#define STREAMS 100

static Wire__Status status;
static Wire__EngineStatus engines[ENGINES], *engine_pointers[ENGINES];
static Wire__StreamStatus streams[STREAMS], *stream_pointers[STREAMS];
static char *text;

static void start_with_one_stream(void)
{
    wire__status__init(&status);
    status.engines = engine_pointers;
    for (unsigned i = 0; i < ENGINES; i++) {
        wire__engine_status__init(engine_pointers[i] = &engines[i]);
        engines[i].pid = 70 + i;
        engines[i].streams = stream_pointers;
    }
    for (unsigned i = 0; i < STREAMS; i++) {
        wire__stream_status__init(stream_pointers[i] = &streams[i]);
        streams[i].id = i + 1;
    }
    status.n_engines = engines[0].n_streams = 1;
}

static void free_text(void)
{
    free(TAKE(text));
}

static void render(void)
{
    size_t size;
    FILE *out = open_memstream(&text, &size);
    ck_assert_int_eq(metrics_write_text(&status, true, out), 0);
    fclose(out);
}

/* Whether there is a line with this start and this end. */
static bool has_line(const char *start, const char *end)
{
    for (const char *line = text, *stop; (stop = strchr(line, '\n')); line = stop + 1) {
        if (strncmp(line, start, strlen(start)) == 0 && (size_t)(stop - line) >= strlen(end) &&
            memcmp(stop - strlen(end), end, strlen(end)) == 0)
            return true;
    }
    return false;
}

START_TEST(alerts_are_series_while_they_last)
{
    Wire__Alert swapping = WIRE__ALERT__INIT, slow = WIRE__ALERT__INIT;
    swapping.kind = "swapping";
    slow.kind = "slow_waits";
    status.alerts = (Wire__Alert *[]){&swapping};
    streams[0].alerts = (Wire__Alert *[]){&slow};
    status.n_alerts = streams[0].n_alerts = 1;
    engines[0].n_streams = 2;
    render();
    ck_assert(has_line("feedd_node_alert{kind=\"swapping\"}", " 1"));
    ck_assert(has_line("feedd_stream_alert{uid=\"0\",engine=\"70\",stream=\"1\",",
                       ",kind=\"slow_waits\"} 1"));
    ck_assert(!has_line("feedd_stream_alert{uid=\"0\",engine=\"70\",stream=\"2\",", ""));
}

START_TEST(a_wait_is_in_each_bucket_that_ends_after_it)
{
    uint64_t counts[HISTOGRAM_BUCKETS] = {0};
    const uint64_t waits_ns[] = {0, 0, 1, (1 << 20) - 1, (1 << 20) + 1, 40 * NS_PER_S};
    for (size_t i = 0; i < ARRAY_SIZE(waits_ns); i++)
        counts[histogram_bucket(waits_ns[i])]++;
    Wire__Trainer trainer = WIRE__TRAINER__INIT;
    trainer.wait_counts = counts;
    trainer.n_wait_counts = ARRAY_SIZE(counts);
    streams[0].trainer = &trainer;
    render();
    const char *const ends[] = {
        "le=\"0\"} 2",           "le=\"0.000524288\"} 3",  "le=\"0.001048576\"} 4",
        "le=\"0.002097152\"} 5", "le=\"34.359738368\"} 5", "le=\"+Inf\"} 6"};
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
        ck_assert_msg(has_line("feedd_trainer_idle_wait_seconds_bucket{", ends[i]), "%s", ends[i]);
}

START_TEST(one_users_many_streams_are_cut_and_anothers_are_not)
{
    status.n_engines = ENGINES;
    engines[0].n_streams = engines[1].n_streams = engines[2].n_streams = STREAMS;
    engines[2].uid = 5;
    render();
    ck_assert(has_line("feedd_omitted_streams", " 72"));
    ck_assert(has_line("feedd_stream_info{uid=\"0\",engine=\"71\",stream=\"28\",", ""));
    ck_assert(!has_line("feedd_stream_info{uid=\"0\",engine=\"71\",stream=\"29\",", ""));
    ck_assert(has_line("feedd_stream_info{uid=\"5\",engine=\"72\",stream=\"100\",", ""));
}

START_TEST(a_number_that_is_not_finite_is_spelled_as_prometheus_reads_it)
{
    streams[0].read_seconds = -NAN;
    render();
    ck_assert(has_line("feedd_stream_read_seconds_total{", "} NaN"));
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_with_one_stream, free_text);
    tcase_add_test(tests, alerts_are_series_while_they_last);
    tcase_add_test(tests, a_wait_is_in_each_bucket_that_ends_after_it);
    tcase_add_test(tests, one_users_many_streams_are_cut_and_anothers_are_not);
    tcase_add_test(tests, a_number_that_is_not_finite_is_spelled_as_prometheus_reads_it);
}
