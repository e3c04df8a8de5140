#include "engine/fetch_ahead.h"

#include "base/thread.h"
#include "engine/workers/sample.h"
#include "source/parts.h"

/* How far ahead of the latest request to go. A job that stops has fetched this much in vain. */
#define MAX_STEPS 64
#define MAX_BYTES (256 * MIB)

/* After this many steps that needed nothing, rest until a read has to ask the server. */
#define IDLE_STEPS 8

/* Ranges this close are joined, until they are this long. */
#define WIDEST_GAP (64 * KIB)
#define LONGEST_JOINED (64 * MIB)

/* A sample's first few ranges are each joined with those of its neighbours. */
#define LANES 4

struct lane {
    struct read_request read; /* its length is 0 if there is nothing to fetch */
    char path[PATH_MAX];
};

/* Requests that follow each other in one epoch. */
struct sequence {
    struct ring_request first;
    uint64_t requested; /* how many steps have been */
};

struct fetch_ahead {
    const struct pipeline *pipeline;
    void (*finished)(void *context);
    void *context;

    pthread_mutex_t lock; /* guards `sequence` */
    pthread_cond_t changed;
    struct sequence sequence;
    atomic_uint generation; /* changes with each new sequence, and at the stop */
    bool is_stopped;

    /* For the thread. */
    uint64_t next_step;
    uint64_t step_bytes[MAX_STEPS]; /* fetched for each of the latest steps */
    unsigned idle_steps;
    uint64_t calls_seen;
    struct lane lanes[LANES];
    struct sample sample;
};

void fetch_ahead_note(struct fetch_ahead *ahead, const struct ring_request *request)
{
    /* A sampler's order is not known. */
    if (!ahead || request->flags & RING_REQUEST_HAS_IDS)
        return;
    pthread_mutex_lock(&ahead->lock);
    struct sequence *sequence = &ahead->sequence;
    uint64_t expected = sequence->first.position + sequence->requested * ahead->pipeline->step_size;
    if (!sequence->requested || request->epoch != sequence->first.epoch ||
        request->position != expected) {
        *sequence = (struct sequence){*request, 0};
        ahead->generation++;
    }
    sequence->requested++;
    pthread_cond_signal(&ahead->changed);
    pthread_mutex_unlock(&ahead->lock);
}

void fetch_ahead_stop(struct fetch_ahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->is_stopped = true;
    ahead->generation++;
    pthread_cond_signal(&ahead->changed);
    pthread_mutex_unlock(&ahead->lock);
}

void fetch_ahead_free(struct fetch_ahead *ahead)
{
    free(ahead);
}

/* Returns the bytes that it has begun to fetch. */
static uint64_t flush(struct lane *lane)
{
    struct store *store = lane->read.store;
    int64_t started = lane->read.length ? store->ops->prefetch(store, &lane->read) : 0;
    lane->read.length = 0;
    return (uint64_t)MAX(started, 0);
}

static bool join(struct lane *lane, const struct range *range, const char *path)
{
    struct read_request *read = &lane->read;
    if (read->length == 0 || read->length >= LONGEST_JOINED || range->offset < read->offset ||
        range->offset > read->offset + read->length + WIDEST_GAP || strcmp(path, lane->path) != 0)
        return false;
    read->length = MAX(read->length, range->offset + range->length - read->offset);
    return true;
}

static uint64_t visit_sample(struct fetch_ahead *ahead, uint64_t id)
{
    struct sample *sample = &ahead->sample;
    sample->id = id;
    sample_find_ranges(sample, ahead->pipeline);
    /* The size of a file that a cell names is a guess. */
    unsigned count = sample->fetch.named_files.count ? 0 : sample->fetch.wanted_count;
    uint64_t bytes = 0;
    for (unsigned i = 0; i < count; i++) {
        const struct range *range = &sample->fetch.wanted[i];
        struct lane *lane = &ahead->lanes[MIN(i, LANES - 1)];
        source_file_path(&range->file, sample->path);
        if (!is_url(sample->path) || join(lane, range, sample->path))
            continue;
        bytes += flush(lane);
        lane->read = read_request_for(ahead->pipeline, range, lane->path, NULL);
    }
    sample_reset(sample, ahead->pipeline);
    return bytes;
}

static uint64_t visit_step(struct fetch_ahead *ahead, const struct ring_request *first,
                           uint64_t step, unsigned generation)
{
    const struct pipeline *pipeline = ahead->pipeline;
    struct draw_key key = {pipeline->seed, first->epoch,
                           first->position + step * pipeline->step_size};
    uint64_t end = pipeline->epoch_size ?: pipeline->source->samples, bytes = 0;
    for (uint32_t row = 0;
         row < first->rows && key.position < end && ahead->generation == generation;
         row++, key.position += first->stride)
        bytes +=
            visit_sample(ahead, source_sample_at(pipeline->source, key, pipeline_order(pipeline)));
    for (unsigned i = 0; i < LANES; i++)
        bytes += flush(&ahead->lanes[i]);
    return bytes;
}

/* The distance grows with the steps taken, so a loader that only opens fetches little. */
static bool is_next_step_due(const struct fetch_ahead *ahead)
{
    uint64_t requested = ahead->sequence.requested, bytes = 0;
    uint64_t taken = requested - MIN(requested, ahead->pipeline->layout.slots);
    for (uint64_t step = requested; step < ahead->next_step; step++)
        bytes += ahead->step_bytes[step % MAX_STEPS];
    return ahead->next_step < requested + MIN(2 * taken, MAX_STEPS) && bytes < MAX_BYTES;
}

static bool is_resting(struct fetch_ahead *ahead)
{
    uint64_t calls = fetcher_calls(ahead->pipeline->fetcher);
    ahead->idle_steps = calls == ahead->calls_seen ? MIN(ahead->idle_steps + 1, IDLE_STEPS) : 0;
    ahead->calls_seen = calls;
    return ahead->idle_steps == IDLE_STEPS;
}

static void *keep_ahead(void *argument)
{
    struct fetch_ahead *ahead = argument;
    pthread_setname_np(pthread_self(), "feedd-ahead");
    pthread_mutex_lock(&ahead->lock);
    for (unsigned generation = 0; !ahead->is_stopped;) {
        if (generation != ahead->generation) {
            generation = ahead->generation;
            ahead->next_step = 0;
        }
        /* Steps whose slots have been reused are over. */
        uint64_t requested = ahead->sequence.requested, slots = ahead->pipeline->layout.slots;
        ahead->next_step = MAX(ahead->next_step, requested - MIN(requested, slots));
        if (!is_next_step_due(ahead) || is_resting(ahead)) {
            pthread_cond_wait(&ahead->changed, &ahead->lock);
            continue;
        }
        struct ring_request first = ahead->sequence.first;
        uint64_t step = ahead->next_step++;
        pthread_mutex_unlock(&ahead->lock);
        ahead->step_bytes[step % MAX_STEPS] = visit_step(ahead, &first, step, generation);
        pthread_mutex_lock(&ahead->lock);
    }
    pthread_mutex_unlock(&ahead->lock);
    ahead->finished(ahead->context);
    return NULL;
}

struct fetch_ahead *fetch_ahead_start(const struct pipeline *pipeline,
                                      void (*finished)(void *context), void *context)
{
    AUTO_FREE struct fetch_ahead *ahead = calloc(1, sizeof(*ahead));
    if (!ahead)
        return NULL;
    ahead->pipeline = pipeline;
    ahead->finished = finished;
    ahead->context = context;
    pthread_mutex_init(&ahead->lock, NULL);
    pthread_cond_init(&ahead->changed, NULL);
    return thread_start_masked(keep_ahead, ahead) == 0 ? TAKE(ahead) : NULL;
}
