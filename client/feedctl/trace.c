/* feedctl trace. */
#include <inttypes.h>
#include <limits.h>
#include <signal.h>

#include "client/feedctl/feedctl.h"
#include "client/feedctl/trace_timeline.h"
#include "common/text.h"
#include "common/util.h"
#include "proto/tally.h"

#define DEFAULT_SECONDS 10
#define DEFAULT_OUTPUT "feedd-trace.json"

/* The pause between queries follows the fastest stream, to stay within what the daemon holds. */
#define MIN_PAUSE_NS (5 * NS_PER_MS)
#define MAX_PAUSE_NS (100 * NS_PER_MS)
#define TARGET_EVENTS_PER_QUERY (TALLY_RECENT_STEPS / 4)

/* A trainer may be descheduled between timing a step and publishing it. */
#define OVERLAP_NS (250 * NS_PER_MS)

struct recorder {
    const char *directory;
    sigset_t stop_signals; /* blocked */
    bool was_stopped;
    uint64_t since_ns, pause_ns;
    unsigned failed_queries;
    struct error failure; /* of the last failed query */
    struct timeline timeline;
};

/* Sleeps. Returns true if a stop signal arrived. */
static bool sleep_or_stop(struct recorder *recorder, uint64_t ns)
{
    struct timespec pause = timespec_of(ns);
    bool is_signalled = sigtimedwait(&recorder->stop_signals, NULL, &pause) > 0;
    recorder->was_stopped |= is_signalled;
    return is_signalled;
}

static bool is_interrupted(void *recorder)
{
    return sleep_or_stop(recorder, 0);
}

static bool all_have_answered(const Wire__Status *status)
{
    for (size_t i = 0; i < status->n_engines; i++) {
        if (!status->engines[i]->answering)
            return false;
    }
    return true;
}

static int ask(struct recorder *recorder, Wire__Message **answer, struct error *error)
{
    Wire__Query query = WIRE__QUERY__INIT;
    query.trace_since_ns = recorder->since_ns;
    uint64_t asked_ns = now_ns();
    if (query_until(recorder->directory, &query, is_interrupted, recorder, answer, error) < 0)
        return error->code;
    /* Use the daemon's clock, which differs from ours in another time namespace. */
    const Wire__Status *status = (*answer)->status;
    uint64_t margin_ns = now_ns() - asked_ns + OVERLAP_NS;
    if (all_have_answered(status) && status->now_ns > margin_ns)
        recorder->since_ns = status->now_ns - margin_ns;
    return 0;
}

static void poll_daemon(struct recorder *recorder)
{
    AUTO(wire_message) Wire__Message *answer = NULL;
    struct error error;
    uint64_t new_events = 0;
    if (ask(recorder, &answer, &error) == 0) {
        timeline_add(&recorder->timeline, answer->status);
        new_events = recorder->timeline.max_new_events;
    } else if (error.code != -EINTR) {
        recorder->failed_queries++;
        recorder->failure = error;
    }
    uint64_t pause_ns =
        recorder->pause_ns * TARGET_EVENTS_PER_QUERY / MAX(new_events, TARGET_EVENTS_PER_QUERY / 2);
    recorder->pause_ns = MAX(MIN(pause_ns, MAX_PAUSE_NS), MIN_PAUSE_NS);
}

/* The last query begins after the end, so that nothing up to the end is left out. */
static void record(struct recorder *recorder, uint64_t end_ns)
{
    for (bool is_over = false; !is_over && !recorder->timeline.file.failure;) {
        uint64_t now = now_ns();
        if (now < end_ns && !recorder->was_stopped)
            sleep_or_stop(recorder, MIN(recorder->pause_ns, end_ns - now));
        is_over = recorder->was_stopped || now_ns() >= end_ns;
        poll_daemon(recorder);
    }
}

static int report(const struct recorder *recorder, double seconds, bool as_json)
{
    const struct timeline *timeline = &recorder->timeline;
    char path[PATH_MAX];
    text_escape(path, sizeof(path), timeline->file.path);
    if (recorder->failed_queries > 0)
        complain("part of the time is not in the trace: ", recorder->failure.text, 0);
    if (as_json)
        return print_json(json_pack(
            "{s:s, s:f, s:I, s:I, s:I, s:I, s:I, s:i}", "output", path, "seconds", seconds,
            "streams", (json_int_t)timeline->stream_count, "steps",
            (json_int_t)timeline->steps.written, "batches", (json_int_t)timeline->batches.written,
            "missed_steps", (json_int_t)timeline->steps.missed, "missed_batches",
            (json_int_t)timeline->batches.missed, "failed_queries", recorder->failed_queries));
    printf("wrote %.1f s of %zu stream%s to %s, which ui.perfetto.dev opens\n", seconds,
           timeline->stream_count, timeline->stream_count == 1 ? "" : "s", path);
    printf("steps: %" PRIu64 ", and %" PRIu64 " missed; batches: %" PRIu64 ", and %" PRIu64
           " missed\n",
           timeline->steps.written, timeline->steps.missed, timeline->batches.written,
           timeline->batches.missed);
    return EXIT_SUCCESS;
}

int trace(const struct command *command)
{
    struct recorder recorder = {command->directory, .since_ns = 1, .pause_ns = MIN_PAUSE_NS};
    sigemptyset(&recorder.stop_signals);
    sigaddset(&recorder.stop_signals, SIGINT);
    sigaddset(&recorder.stop_signals, SIGTERM);
    sigaddset(&recorder.stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &recorder.stop_signals, NULL);

    /* Query the daemon before opening the file, so that a failure keeps an earlier trace. */
    AUTO(wire_message) Wire__Message *first = NULL;
    struct error error;
    if (ask(&recorder, &first, &error) < 0 ||
        trace_file_open(&recorder.timeline.file, command->output ?: DEFAULT_OUTPUT, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    double seconds = command->seconds > 0 ? command->seconds : DEFAULT_SECONDS;
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "recording for %g s; Ctrl-C ends it sooner\n", seconds);
    uint64_t began_ns = now_ns();
    timeline_add(&recorder.timeline, first->status);
    record(&recorder, began_ns + (uint64_t)(seconds * NS_PER_S));
    timeline_cleanup(&recorder.timeline);
    if (trace_file_close(&recorder.timeline.file, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    return report(&recorder, (double)(now_ns() - began_ns) / NS_PER_S, command->as_json);
}
