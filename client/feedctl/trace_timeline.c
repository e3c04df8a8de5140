#include "client/feedctl/trace_timeline.h"

#include <math.h>

#include "client/feedctl/window.h"
#include "common/list.h"
#include "common/text.h"
#include "common/util.h"
#include "proto/ring.h"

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

void timeline_add(struct timeline *timeline, const Wire__Status *status)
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

void timeline_cleanup(struct timeline *timeline)
{
    free(timeline->streams);
    forget_node(timeline);
}
