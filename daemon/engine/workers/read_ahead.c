#include "engine/workers/read_ahead.h"

#include "common/util.h"

/* Claims scale with the workers, so a row waits as long in a small group as in a large one. */
#define ROWS_PER_WORKER 8

/* Fewer rows if they are slow, since a needier stream's rows would wait behind them. */
#define FEWEST_ROWS_PER_WORKER 2
#define QUEUE_NS_PER_WORKER (16 * NS_PER_MS)

#define LARGEST_ORDINARY_READ (2 * MIB)

/* For each worker: room to read ordinary files ahead, and for one large file. */
#define READ_AHEAD_BYTES (8 * MIB)
#define LARGE_READ_BYTES (64 * MIB)

/* The cap on rows being read, however many rows each merged read brings. */
#define MOST_ROWS_READING 2048

/* The longest that one stream's storage holds up another's rows. */
#define SLOW_READ_NS (250 * NS_PER_MS)

static void share_init(struct read_ahead *ahead, struct share *share, const struct stream *stream)
{
    *share = (struct share){
        .stream = stream, .leaders_share = 1, .reading = TAILQ_HEAD_INITIALIZER(share->reading)};
    depth_init(&share->depth, now_ns());
    LIST_INSERT_HEAD(&ahead->shares, share, link);
}

void read_ahead_init(struct read_ahead *ahead)
{
    *ahead = (struct read_ahead){0};
    for (enum lane lane = 0; lane < LANES; lane++)
        STAILQ_INIT(&ahead->planned[lane]);
    share_init(ahead, &ahead->fallback, NULL);
}

static void drop_empty_shares(struct read_ahead *ahead)
{
    for (struct share *share = LIST_FIRST(&ahead->shares), *next; share; share = next) {
        next = LIST_NEXT(share, link);
        if (share->usage.jobs == 0 && share != &ahead->fallback) {
            LIST_REMOVE(share, link);
            free(share);
        }
    }
}

void read_ahead_cleanup(struct read_ahead *ahead)
{
    drop_empty_shares(ahead);
}

static struct share *find_share(const struct read_ahead *ahead, const struct stream *stream)
{
    struct share *share = LIST_FIRST(&ahead->shares);
    while (share && share->stream != stream)
        share = LIST_NEXT(share, link);
    return share;
}

static enum lane lane_for(uint64_t bytes)
{
    return bytes > LARGEST_ORDINARY_READ ? LANE_LARGE : LANE_ORDINARY;
}

static void add_usage(struct usage *total, const struct usage *part, int sign)
{
    total->jobs += sign * part->jobs;
    for (enum lane lane = 0; lane < LANES; lane++) {
        total->buffers[lane] += sign * part->buffers[lane];
        total->bytes[lane] += sign * part->bytes[lane];
    }
}

static void charge(struct read_ahead *ahead, struct share *share, struct usage usage, int sign)
{
    add_usage(&share->usage, &usage, sign);
    if (!share->is_aside)
        add_usage(&ahead->common, &usage, sign);
    ahead->jobs += (unsigned)(sign * usage.jobs);
}

static struct usage buffer_of(uint64_t bytes)
{
    struct usage usage = {0};
    usage.buffers[lane_for(bytes)] = 1;
    usage.bytes[lane_for(bytes)] = (int64_t)bytes;
    return usage;
}

void read_ahead_plan(struct read_ahead *ahead, struct job *const *jobs, unsigned count)
{
    if (count == 0)
        return;
    const struct stream *stream = jobs[0]->batch->stream;
    struct share *share = find_share(ahead, stream);
    if (!share && (share = malloc(sizeof(*share))))
        share_init(ahead, share, stream);
    share = share ?: &ahead->fallback;
    /* An object store has no queue to lengthen: each request takes as long, however many run. */
    share->has_fixed_depth = jobs[0]->batch->pipeline->fetcher != NULL;
    share->depth.limit = share->has_fixed_depth ? DEPTH_MOST : share->depth.limit;
    share->row_ns = stream_row_ns(stream);
    share->uses_storage = job_is_blocked(jobs[0]);
    for (unsigned i = 0; i < count; i++) {
        jobs[i]->share = share;
        STAILQ_INSERT_TAIL(&ahead->planned[lane_for(jobs[i]->read.length)], jobs[i], link);
    }
    charge(ahead, share, (struct usage){.jobs = (int)count}, 1);
}

/* When the share's oldest read will count as slow. UINT64_MAX if it is reading nothing. */
static uint64_t turns_slow_ns(const struct share *share)
{
    const struct job *oldest = TAILQ_FIRST(&share->reading);
    return oldest ? oldest->read.began_ns + SLOW_READ_NS : UINT64_MAX;
}

static unsigned rows_in(const struct share *share, unsigned reads)
{
    return (unsigned)MIN(reads / share->leaders_share, MOST_ROWS_READING);
}

/* Of the shares that are not set aside. */
struct backlog {
    int rows; /* beyond their depths */
    uint64_t work_ns;
    int workers_jobs; /* of all shares: those that will finish without the reading thread */
};

static struct backlog review_shares(struct read_ahead *ahead, int max_rows,
                                    struct admission *admission)
{
    uint64_t now = now_ns();
    struct backlog backlog = {0};
    unsigned depth_left = READER_MAX_DEPTH;
    struct share *share;
    LIST_FOREACH (share, &ahead->shares, link) {
        const struct usage *usage = &share->usage;
        bool aside = share->last_read_was_slow || now >= turns_slow_ns(share);
        if (aside != share->is_aside)
            add_usage(&ahead->common, usage, aside ? -1 : 1);
        share->is_aside = aside;
        unsigned most_reading = rows_in(share, share->depth.limit);
        int deep = share->uses_storage ? MIN(usage->jobs, (int)most_reading) : 0;
        bool has_too_many = aside && usage->jobs - deep >= max_rows;
        share->is_full = has_too_many || share->read_count >= most_reading;
        admission->is_held_back |= has_too_many;
        backlog.workers_jobs +=
            usage->buffers[LANE_LARGE] + usage->buffers[LANE_ORDINARY] - (int)share->read_count;
        if (aside) {
            admission->reads_aside += share->read_count;
            continue;
        }
        deep = MIN(deep, (int)rows_in(share, depth_left));
        depth_left -= MIN(depth_left, (unsigned)(deep * share->leaders_share));
        backlog.rows += usage->jobs - deep;
        backlog.work_ns += (uint64_t)(usage->jobs - deep) * share->row_ns;
    }
    return backlog;
}

static bool has_room_for(const struct usage *usage, unsigned workers, uint64_t bytes)
{
    unsigned buffers = (unsigned)usage->buffers[lane_for(bytes)];
    uint64_t total = (uint64_t)usage->bytes[lane_for(bytes)] + bytes;
    return buffers == 0 || total <= workers * READ_AHEAD_BYTES ||
           (buffers <= workers && total <= workers * LARGE_READ_BYTES);
}

/* Admits the jobs that fit. False if one in the common allowance must wait, with all behind it. */
static bool admit_from(struct read_ahead *ahead, struct job_list *planned, unsigned workers,
                       struct admission *admission)
{
    struct job_list waiting = STAILQ_HEAD_INITIALIZER(waiting);
    bool common_has_room = true;
    for (struct job *job; (job = STAILQ_FIRST(planned));) {
        STAILQ_REMOVE_HEAD(planned, link);
        struct share *share = job->share;
        uint64_t bytes = job->read.length;
        if (!share->is_aside)
            common_has_room = common_has_room && has_room_for(&ahead->common, workers, bytes);
        if (share->is_aside ? has_room_for(&share->usage, workers, bytes) : common_has_room) {
            charge(ahead, share, buffer_of(bytes), 1);
            STAILQ_INSERT_TAIL(&admission->jobs, job, link);
        } else {
            admission->is_held_back = true;
            STAILQ_INSERT_TAIL(&waiting, job, link);
        }
    }
    STAILQ_CONCAT(planned, &waiting);
    return common_has_room;
}

void read_ahead_admit(struct read_ahead *ahead, unsigned workers, struct admission *admission)
{
    *admission = (struct admission){.jobs = STAILQ_HEAD_INITIALIZER(admission->jobs)};
    int max_rows = (int)workers * ROWS_PER_WORKER;
    drop_empty_shares(ahead);
    struct backlog backlog = review_shares(ahead, max_rows, admission);
    bool is_long = backlog.rows >= (int)workers * FEWEST_ROWS_PER_WORKER &&
                   backlog.work_ns >= workers * QUEUE_NS_PER_WORKER;
    admit_from(ahead, &ahead->planned[LANE_LARGE], workers, admission);
    if (admit_from(ahead, &ahead->planned[LANE_ORDINARY], workers, admission) && !is_long)
        admission->room = (unsigned)MAX(max_rows - backlog.rows, 0);
    admission->is_held_back |= admission->room == 0;
    ahead->has_second_reads = false;
    ahead->finishes_to_wake = MIN(backlog.workers_jobs, max_rows) / 2;
}

void read_ahead_finish(struct read_ahead *ahead, struct share *share, uint64_t bytes,
                       struct job *again)
{
    struct usage usage = buffer_of(bytes);
    usage.jobs = !again;
    charge(ahead, share, usage, -1);
    ahead->finishes_to_wake--;
    ahead->has_second_reads |= again != NULL;
    if (again)
        STAILQ_INSERT_HEAD(&ahead->planned[lane_for(again->read.length)], again, link);
}

bool read_ahead_is_half_empty(const struct read_ahead *ahead)
{
    return ahead->finishes_to_wake <= 0;
}

void read_ahead_note_submitted(struct job *job)
{
    TAILQ_INSERT_TAIL(&job->share->reading, job, reading_link);
    job->share->read_count++;
    job->share->uses_storage = true;
}

void read_ahead_note_read(struct job *job)
{
    struct share *share = job->share;
    uint64_t now = now_ns();
    TAILQ_REMOVE(&share->reading, job, reading_link);
    share->read_count--;
    share->last_read_was_slow = now - job->read.began_ns >= SLOW_READ_NS;
    if (job->state == JOB_WAITING)
        return;
    share->leaders_share += (!job->follows_neighbour - share->leaders_share) / (2 * CLAIM_MAX_ROWS);
    if (!job->follows_neighbour && !share->has_fixed_depth)
        depth_note(&share->depth, job->read.began_ns, now);
}

bool read_ahead_has_stream(const struct read_ahead *ahead, const struct stream *stream)
{
    return find_share(ahead, stream) != NULL;
}

bool read_ahead_refuses(const struct read_ahead *ahead, const struct stream *stream)
{
    const struct share *share = find_share(ahead, stream);
    return share && share->is_full;
}

uint64_t read_ahead_timeout_ns(const struct read_ahead *ahead)
{
    uint64_t first_ns = UINT64_MAX, now = now_ns();
    const struct share *share;
    LIST_FOREACH (share, &ahead->shares, link) {
        if (!share->is_aside)
            first_ns = MIN(first_ns, turns_slow_ns(share));
    }
    return first_ns == UINT64_MAX ? 0 : MAX(first_ns, now + 1) - now;
}
