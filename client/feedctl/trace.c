/* feedctl trace: records the streams' steps and batches as a timeline. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "client/feedctl/feedctl.h"
#include "client/feedctl/window.h"
#include "common/cleanup.h"
#include "common/list.h"
#include "common/text.h"
#include "common/util.h"
#include "proto/ring.h"
#include "proto/tally.h"

/* A file of Chrome's JSON trace events. Times are cut to whole microseconds. */

struct trace_file {
    FILE *out;
    const char *path;
    bool has_events;
    int failure; /* the first errno */
};

/* A line of the timeline. Perfetto groups them by process. */
struct track {
    unsigned process, thread;
};

#define SIGNATURE "{\"otherData\":{\"writer\":\"feedctl trace\"},\"traceEvents\":["

static bool has_signature(int fd)
{
    char start[sizeof(SIGNATURE)] = "";
    return pread(fd, start, strlen(SIGNATURE), 0) > 0 && strcmp(start, SIGNATURE) == 0;
}

static int open_earlier_trace(const char *path, struct error *error)
{
    struct stat status;
    bool is_file = lstat(path, &status) == 0 && S_ISREG(status.st_mode);
    AUTO_CLOSE int fd = is_file ? open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (is_file && fd < 0)
        return fail(error, errno, "cannot write %s: %m", path);
    if (!is_file || !has_signature(fd))
        return fail(error, EEXIST, "%s exists, and is no earlier trace: give another --output",
                    path);
    return take_fd(&fd);
}

/* Creates the file. Fails with -EEXIST if `path` exists and is not a trace. */
static int trace_file_open(struct trace_file *file, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 && errno != EEXIST)
        return fail(error, errno, "cannot write %s: %m", path);
    if (fd < 0 && (fd = open_earlier_trace(path, error)) < 0)
        return error->code;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(error, EBUSY, "another trace is being written to %s", path);
    FILE *out = ftruncate(fd, 0) == 0 ? fdopen(fd, "w") : NULL;
    if (!out)
        return fail(error, errno, "cannot write %s: %m", path);
    take_fd(&fd);
    *file = (struct trace_file){out, .path = path};
    /* Flush the signature now, so that a killed run's file is still known as a trace. */
    if (fputs(SIGNATURE, out) < 0 || fflush(out) != 0)
        file->failure = errno;
    return 0;
}

/* Finishes and closes the file. Returns the first write error since it was opened. */
static int trace_file_close(struct trace_file *file, struct error *error)
{
    fputs("\n]}\n", file->out);
    if (fclose(TAKE(file->out)) != 0)
        file->failure = file->failure ?: errno;
    if (file->failure)
        return fail(error, file->failure, "cannot write %s: %s", file->path,
                    strerror(file->failure));
    return 0;
}

static void write_event(struct trace_file *file, json_t *event)
{
    json_auto_t *owned = event;
    if (file->failure)
        return;
    if (!owned)
        file->failure = ENOMEM;
    else if (fputs(file->has_events ? ",\n" : "\n", file->out) < 0 ||
             json_dumpf(owned, file->out,
                        JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9)))
        file->failure = errno ?: EIO;
    file->has_events = true;
}

/* Whole numbers nest exactly, where a reader would round fractions. */
static json_int_t microseconds(uint64_t ns)
{
    return (json_int_t)(ns / 1000);
}

static void trace_name_process(struct trace_file *file, unsigned process, const char *name)
{
    write_event(file, json_pack("{s:s, s:s, s:i, s:{s:s}}", "ph", "M", "name", "process_name",
                                "pid", process, "args", "name", name));
}

static void trace_name_track(struct trace_file *file, struct track track, const char *name)
{
    write_event(file, json_pack("{s:s, s:s, s:i, s:i, s:{s:s}}", "ph", "M", "name", "thread_name",
                                "pid", track.process, "tid", track.thread, "args", "name", name));
}

/* Takes ownership of `arguments`, which may be NULL. Write a slice before those it encloses. */
static void trace_slice(struct trace_file *file, struct track track, const char *name,
                        uint64_t begin_ns, uint64_t end_ns, json_t *arguments)
{
    json_int_t begin = microseconds(begin_ns), duration = microseconds(end_ns) - begin;
    if (duration <= 0 && !arguments)
        return;
    write_event(file, json_pack("{s:s, s:s, s:i, s:i, s:I, s:I, s:o*}", "ph", "X", "name", name,
                                "pid", track.process, "tid", track.thread, "ts", begin, "dur",
                                duration, "args", arguments));
}

/* The value holds from `time_ns` on. The counter is called "<name> <unit>". */
static void trace_counter(struct trace_file *file, unsigned process, const char *name,
                          const char *unit, uint64_t time_ns, double value)
{
    write_event(file, json_pack("{s:s, s:s, s:i, s:I, s:{s:f}}", "ph", "C", "name", name, "pid",
                                process, "ts", microseconds(time_ns), "args", unit, value));
}

/* Turns the daemon's answers, which overlap and may have gaps, into one timeline. */

struct trace_count {
    uint64_t written, missed;
};

/* Zero it, then open `file`. */
struct timeline {
    struct trace_file file;
    uint64_t began_ns;
    struct trace_count steps, batches;
    uint64_t max_new_events; /* most new steps or batches of a stream in the last answer */

    struct traced_stream *streams;
    size_t stream_count, stream_capacity;
    Wire__Node *node; /* as it was when its counters were last written */
    uint64_t node_ns;
    uint32_t daemon_pid;
};

/* The kernel counts a CPU's time in hundredths of a second. */
#define NODE_INTERVAL_NS (100 * NS_PER_MS)

/* Perfetto wants a thread's number to be unique among all processes. */
#define TRACKS_IN_PROCESS 100
_Static_assert(RING_MAX_SLOTS + 2 <= TRACKS_IN_PROCESS, "a track for each slot");

enum {
    NODE_PROCESS = 1,
    CORES_PROCESS,
    FIRST_STREAM_PROCESS
};

struct traced_stream {
    uint32_t engine_pid;
    uint64_t id;
    unsigned process;
    uint64_t next_step, next_batch;
    uint64_t given_ns;                    /* where the trainer's track ends; 0 if it is empty */
    uint64_t slot_end_ns[RING_MAX_SLOTS]; /* likewise */
};

static uint64_t clamp(uint64_t value, uint64_t low, uint64_t high)
{
    return MAX(MIN(value, high), low);
}

static double milliseconds(uint64_t ns)
{
    return (double)ns / NS_PER_MS;
}

static struct track track_of(const struct traced_stream *stream, unsigned number)
{
    return (struct track){stream->process, stream->process * TRACKS_IN_PROCESS + number};
}

/* Counts event `number` and any missed before it. Returns false if it was already seen. */
static bool count_number(struct trace_count *count, uint64_t *next, uint64_t number)
{
    if (number < *next)
        return false;
    count->missed += number - *next;
    count->written++;
    *next = number + 1;
    return true;
}

/* These times come from a client, so clamp them into order. */
static void add_step(struct timeline *timeline, struct traced_stream *stream,
                     const Wire__StepTrace *step, uint64_t now)
{
    bool follows_last = step->number == stream->next_step;
    if (!count_number(&timeline->steps, &stream->next_step, step->number))
        return;
    struct trace_file *file = &timeline->file;
    struct track track = track_of(stream, 1);
    uint64_t asked_ns = clamp(step->asked_ns, MAX(stream->given_ns, timeline->began_ns), now);
    uint64_t given_ns = clamp(step->given_ns, asked_ns, now);
    if (stream->given_ns)
        trace_slice(file, track, follows_last ? "step" : "missed", stream->given_ns, asked_ns,
                    NULL);
    trace_slice(file, track, "next", asked_ns, given_ns,
                json_pack("{s:I, s:I, s:f}", "number", (json_int_t)step->number, "ready_batches",
                          (json_int_t)step->depth, "wait_ms", milliseconds(step->wait_ns)));
    trace_slice(file, track, "wait", given_ns - MIN(step->wait_ns, given_ns - asked_ns), given_ns,
                NULL);
    trace_counter(file, stream->process, "queue", "depth", asked_ns, step->depth);
    stream->given_ns = given_ns;
}

static json_t *batch_arguments(const Wire__BatchTrace *batch)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:f, s:f, s:f, s:f, s:f}", "number",
                     (json_int_t)batch->number, "epoch", (json_int_t)batch->epoch, "position",
                     (json_int_t)batch->position, "rows", (json_int_t)batch->rows, "read_ms",
                     milliseconds(batch->read_ns), "decode_ms", milliseconds(batch->decode_ns),
                     "transform_ms", milliseconds(batch->transform_ns), "collate_ms",
                     milliseconds(batch->collate_ns), "copy_ms", milliseconds(batch->copy_ns));
}

/* A stream's batches overlap, but those of one slot do not. */
static void add_batch(struct timeline *timeline, struct traced_stream *stream,
                      const Wire__BatchTrace *batch)
{
    if (batch->slot >= RING_MAX_SLOTS ||
        !count_number(&timeline->batches, &stream->next_batch, batch->number))
        return;
    struct trace_file *file = &timeline->file;
    struct track track = track_of(stream, 2 + batch->slot);
    uint64_t *slot_end_ns = &stream->slot_end_ns[batch->slot];
    if (!*slot_end_ns) {
        char name[24];
        snprintf(name, sizeof(name), "slot %u", batch->slot);
        trace_name_track(file, track, name);
    }
    uint64_t requested_ns = MAX(batch->requested_ns, MAX(*slot_end_ns, timeline->began_ns));
    uint64_t ready_ns = *slot_end_ns = MAX(batch->ready_ns, requested_ns);
    uint64_t begun_ns = clamp(batch->begun_ns, requested_ns, ready_ns);
    uint64_t filled_ns = clamp(batch->filled_ns, begun_ns, ready_ns);
    uint64_t collated_ns = clamp(batch->filled_ns + batch->collate_ns, filled_ns, ready_ns);
    trace_slice(file, track, "batch", requested_ns, ready_ns, batch_arguments(batch));
    trace_slice(file, track, "queued", requested_ns, begun_ns, NULL);
    trace_slice(file, track, "filling", begun_ns, filled_ns, NULL);
    trace_slice(file, track, "collate", filled_ns, collated_ns, NULL);
    if (batch->copy_ns > 0)
        trace_slice(file, track, "copy", collated_ns, ready_ns, NULL);
}

/* What a stream did before the trace began is neither written nor missed. */
static void skip_past(const struct timeline *timeline, struct traced_stream *traced,
                      const Wire__StreamStatus *stream)
{
    traced->next_step =
        stream->n_steps ? stream->steps[stream->n_steps - 1]->number + 1 : stream->trainer->steps;
    traced->given_ns = traced->next_step ? timeline->began_ns : 0;
    traced->next_batch = stream->n_batches ? stream->batches[stream->n_batches - 1]->number + 1 : 0;
}

static void name_stream(struct trace_file *file, const struct traced_stream *traced,
                        const Wire__StreamStatus *stream)
{
    AUTO_FREE char *name =
        text_format("%s rank %u (pid %u)", *stream->name ? stream->name : stream->source,
                    stream->job_rank, stream->pid);
    trace_name_process(file, traced->process, name);
    trace_name_track(file, track_of(traced, 1), "trainer");
}

/* NULL if memory is short. */
static struct traced_stream *find_or_add(struct timeline *timeline, uint32_t engine_pid,
                                         const Wire__StreamStatus *stream, uint64_t now)
{
    for (size_t i = 0; i < timeline->stream_count; i++) {
        if (timeline->streams[i].engine_pid == engine_pid && timeline->streams[i].id == stream->id)
            return &timeline->streams[i];
    }
    if (array_reserve(&timeline->streams, &timeline->stream_capacity, timeline->stream_count + 1,
                      sizeof(*timeline->streams)) < 0)
        return NULL;
    struct traced_stream *traced = &timeline->streams[timeline->stream_count];
    *traced = (struct traced_stream){engine_pid, stream->id,
                                     .process = FIRST_STREAM_PROCESS + timeline->stream_count++};
    name_stream(&timeline->file, traced, stream);
    if (stream->seconds * NS_PER_S >= (double)(now - timeline->began_ns))
        skip_past(timeline, traced, stream);
    return traced;
}

static void add_stream(struct timeline *timeline, uint32_t engine_pid,
                       const Wire__StreamStatus *stream, uint64_t now)
{
    struct traced_stream *traced = find_or_add(timeline, engine_pid, stream, now);
    if (!traced) {
        timeline->file.failure = ENOMEM;
        return;
    }
    uint64_t first_step = traced->next_step, first_batch = traced->next_batch;
    for (size_t i = 0; i < stream->n_steps; i++)
        add_step(timeline, traced, stream->steps[i], now);
    for (size_t i = 0; i < stream->n_batches; i++)
        add_batch(timeline, traced, stream->batches[i]);
    uint64_t new_events = MAX(traced->next_step - first_step, traced->next_batch - first_batch);
    timeline->max_new_events = MAX(timeline->max_new_events, new_events);
}

static double percent(double part, double whole)
{
    return whole > 0 ? round(100 * part / whole) : 0;
}

static void write_cpus(struct trace_file *file, const Wire__Node *window, uint64_t time_ns)
{
    double all = 0, busy = 0, iowait = 0;
    for (size_t i = 0; i < window->n_cpus; i++) {
        const Wire__Cpu *cpu = window->cpus[i];
        char name[24];
        snprintf(name, sizeof(name), "CPU %03u", cpu->id);
        trace_counter(file, CORES_PROCESS, name, "busy %", time_ns,
                      percent(cpu->busy_seconds, cpu->seconds));
        all += cpu->seconds;
        busy += cpu->busy_seconds;
        iowait += cpu->iowait_seconds;
    }
    trace_counter(file, NODE_PROCESS, "CPU", "busy %", time_ns, percent(busy, all));
    trace_counter(file, NODE_PROCESS, "CPU", "iowait %", time_ns, percent(iowait, all));
}

static void forget_node(struct timeline *timeline)
{
    if (timeline->node)
        wire__node__free_unpacked(TAKE(timeline->node), NULL);
}

static void add_node(struct timeline *timeline, const Wire__Status *status)
{
    if (!timeline->node_ns) {
        trace_name_process(&timeline->file, NODE_PROCESS, "node");
        trace_name_process(&timeline->file, CORES_PROCESS, "cores");
    }
    if (timeline->node && timeline->daemon_pid == status->pid) {
        Wire__Status earlier = WIRE__STATUS__INIT, later = WIRE__STATUS__INIT;
        earlier.node = timeline->node;
        later.node = status->node;
        AUTO_WINDOW Wire__Status *window = window_between(&earlier, &later);
        if (window)
            write_cpus(&timeline->file, window->node, timeline->node_ns);
    }
    trace_counter(&timeline->file, NODE_PROCESS, "run queue", "threads", status->now_ns,
                  status->node->runnable);
    forget_node(timeline);
    timeline->node = wire_copy(&status->node->base);
    timeline->node_ns = status->now_ns;
    timeline->daemon_pid = status->pid;
}

/*
 * Writes the new events. The first status only sets each stream's starting point, so query it with
 * all the history that the daemon has.
 */
static void timeline_add(struct timeline *timeline, const Wire__Status *status)
{
    timeline->began_ns = timeline->began_ns ?: status->now_ns;
    timeline->max_new_events = 0;
    if (status->node && status->now_ns >= timeline->node_ns + NODE_INTERVAL_NS)
        add_node(timeline, status);
    for (size_t i = 0; i < status->n_engines; i++) {
        const Wire__EngineStatus *engine = status->engines[i];
        for (size_t j = 0; j < engine->n_streams; j++) {
            if (engine->streams[j]->trainer)
                add_stream(timeline, engine->pid, engine->streams[j], status->now_ns);
        }
    }
}

/* Does not close `file`. */
static void timeline_cleanup(struct timeline *timeline)
{
    free(timeline->streams);
    forget_node(timeline);
}

/* Polls the daemon until the time is over. */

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
