#include "client/feedctl/top/view.h"

#include <string.h>

#include "client/feedctl/share.h"
#include "client/feedctl/top/units.h"
#include "client/feedctl/window.h"
#include "common/util.h"
#include "proto/tally.h"

/*
 * One stream's recent history. A trainer's time is counted in whole steps, so a window with fewer
 * than PACE_STEPS steps is extended further back.
 */

/* A stream counts as stopped after this many usual step times without a step. */
#define OVERDUE_STEPS 2

bool trainer_is_active(const Wire__Trainer *trainer)
{
    return trainer && (trainer->steps > 0 || trainer->wait_seconds > 0);
}

double trainer_seconds(const Wire__Trainer *trainer)
{
    return trainer->wait_seconds + trainer->client_seconds + trainer->step_seconds;
}

static void drop_marks(struct pace *pace, size_t kept)
{
    for (size_t i = kept; i <= PACE_STEPS; i++)
        window_free_stream(TAKE(pace->marks[i]));
}

static bool add_mark(struct pace *pace, const Wire__StreamStatus *stream)
{
    Wire__StreamStatus *copy = wire_copy(&stream->base);
    if (!copy)
        return false;
    drop_marks(pace, PACE_STEPS);
    for (size_t i = PACE_STEPS; i > 0; i--)
        pace->marks[i] = pace->marks[i - 1];
    pace->marks[0] = copy;
    return true;
}

/* The newest mark at least PACE_STEPS steps back, else the oldest. NULL if there is none. */
static const Wire__StreamStatus *start_of_window(const struct pace *pace)
{
    const Wire__StreamStatus *start = NULL;
    for (size_t i = 1; i <= PACE_STEPS && pace->marks[i]; i++) {
        start = pace->marks[i];
        if (pace->marks[0]->trainer->steps - start->trainer->steps >= PACE_STEPS)
            break;
    }
    return start;
}

static bool is_overdue(const Wire__Trainer *lately, double silent_seconds)
{
    return lately->steps == 0 ||
           silent_seconds * (double)lately->steps > OVERDUE_STEPS * trainer_seconds(lately);
}

static void add_to_trend(struct pace *pace, const Wire__Trainer *trainer)
{
    memmove(pace->trend, pace->trend + 1, sizeof(pace->trend) - sizeof(*pace->trend));
    pace->trend[PACE_TREND - 1] =
        trainer_is_active(trainer) ? trainer_stall_ratio(trainer) : PACE_IDLE;
    pace->trend_length = MIN(pace->trend_length + 1, PACE_TREND);
}

/* Records a running stream's status. Returns its window for the caller to free, or NULL. */
static Wire__StreamStatus *pace_advance(struct pace *pace, const Wire__StreamStatus *stream)
{
    bool has_stepped = !pace->marks[0] || pace->marks[0]->trainer->steps != stream->trainer->steps;
    if (has_stepped && !add_mark(pace, stream))
        return NULL;
    const Wire__StreamStatus *last = pace->marks[0];
    Wire__StreamStatus *window = window_of_stream(start_of_window(pace), last);
    if (window && !has_stepped &&
        (pace->has_stopped || is_overdue(window->trainer, stream->seconds - last->seconds))) {
        window_free_stream(window);
        window = window_of_stream(last, stream);
    }
    if (!window)
        return NULL;
    add_to_trend(pace, window->trainer);
    pace->has_stopped = !has_stepped && (pace->has_stopped || window->trainer->steps == 0);
    /* When the stream resumes, its window must not include the pause. */
    if (pace->has_stopped && !trainer_is_active(window->trainer) && add_mark(pace, stream))
        drop_marks(pace, 1);
    return window;
}

static void pace_cleanup(struct pace *pace)
{
    drop_marks(pace, 0);
}

/* One stream, and the figures that follow from its window. */

double row_stall_ratio(const struct row *row)
{
    return trainer_is_active(row->window->trainer) ? trainer_stall_ratio(row->window->trainer) : 0;
}

bool row_is_critical(const struct row *row)
{
    return row_stall_ratio(row) > CRITICAL_STALL_RATIO;
}

double row_samples_per_second(const struct row *row)
{
    const Wire__Trainer *trainer = row->window->trainer;
    if (!trainer)
        return 0;
    /* The trainer's own time counts whole steps, so is steadier, but omits pauses between loops. */
    double own_seconds = trainer_seconds(trainer);
    double unseen_seconds = row->window->seconds - own_seconds;
    bool has_paused = unseen_seconds > share_of(own_seconds, (double)trainer->steps);
    return share_of((double)trainer->samples, has_paused ? row->window->seconds : own_seconds);
}

const char *stage_name(enum stage stage)
{
    static const char *const names[STAGES] = {"read", "decode", "transform", "collate", "copy"};
    return names[stage];
}

double stage_seconds(const Wire__StreamStatus *stream, enum stage stage)
{
    const double seconds[STAGES] = {stream->read_seconds, stream->decode_seconds,
                                    stream->transform_seconds, stream->collate_seconds,
                                    stream->copy_seconds};
    return seconds[stage];
}

double stage_share(const Wire__StreamStatus *stream, enum stage stage)
{
    double total = 0;
    for (enum stage each = 0; each < STAGES; each++)
        total += stage_seconds(stream, each);
    return share_of(stage_seconds(stream, stage), total);
}

enum stage longest_stage(const Wire__StreamStatus *stream)
{
    enum stage longest = 0;
    for (enum stage each = 0; each < STAGES; each++)
        longest = stage_seconds(stream, each) > stage_seconds(stream, longest) ? each : longest;
    return longest;
}

const char *stream_title(const Wire__StreamStatus *stream)
{
    const char *slash = stream->recording ? NULL : strrchr(stream->source, '/');
    return *stream->name ? stream->name : slash && slash[1] ? slash + 1 : stream->source;
}

/* The view: a row for each stream, the worst first. */

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_keys(const void *left, const void *right)
{
    const struct stream_key *a = left, *b = right;
    return COMPARE(a->engine_pid, b->engine_pid) ?: COMPARE(a->id, b->id);
}

/* The sort key. Stalls count in whole percent, so that noise does not reorder healthy rows. */
static int badness(const struct row *row)
{
    return 1000 * row_is_critical(row) + 500 * (row->now->n_alerts > 0) +
           (int)(100 * row_stall_ratio(row)) + trainer_is_active(row->window->trainer);
}

static int worst_first(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = badness(b) - badness(a) ?: strcmp(stream_title(a->now), stream_title(b->now));
    order = order ?: COMPARE(a->now->job_rank, b->now->job_rank);
    return order ?: compare_keys(&a->key, &b->key);
}

static int most_skewed_first(const void *left, const void *right)
{
    const struct job_skew *a = left, *b = right;
    return COMPARE(b->skew_seconds, a->skew_seconds);
}

/* Moves the stream's history from `old`, whose rows are sorted by key. May replace `*window`. */
static bool add_row(struct view *view, struct view *old, uint32_t engine_pid,
                    const Wire__StreamStatus *stream, Wire__StreamStatus **window)
{
    struct row *row = &view->rows[view->row_count++];
    *row = (struct row){{engine_pid, stream->id}, stream, .window = *window};
    struct row *before =
        old->rows ? bsearch(&row->key, old->rows, old->row_count, sizeof(*row), compare_keys)
                  : NULL;
    if (before) {
        row->pace = before->pace;
        before->pace = (struct pace){0};
    }
    if (!stream->trainer)
        return true;
    Wire__StreamStatus *own = pace_advance(&row->pace, stream);
    if (!own)
        return false;
    window_free_stream(*window);
    row->window = *window = own;
    return true;
}

static bool add_rows(struct view *view, struct view *old)
{
    const Wire__Status *status = view->answer->status;
    size_t streams = 0;
    for (size_t i = 0; i < status->n_engines; i++)
        streams += status->engines[i]->n_streams;
    if (!(view->rows = calloc(streams + 1, sizeof(*view->rows))))
        return false;
    if (old->rows)
        qsort(old->rows, old->row_count, sizeof(*old->rows), compare_keys);
    for (size_t i = 0; i < status->n_engines; i++) {
        const Wire__EngineStatus *engine = status->engines[i];
        for (size_t j = 0; j < engine->n_streams; j++) {
            if (!add_row(view, old, engine->pid, engine->streams[j],
                         &view->window->engines[i]->streams[j]))
                return false;
        }
    }
    qsort(view->rows, view->row_count, sizeof(*view->rows), worst_first);
    return true;
}

static void find_selected(struct view *view, const struct stream_key *key)
{
    for (size_t i = 0; i < view->row_count; i++) {
        if (compare_keys(&view->rows[i].key, key) == 0) {
            view->selected = i;
            view->follows_stream = true;
        }
    }
}

static bool is_same_daemon(const Wire__Status *earlier, const Wire__Status *later)
{
    return earlier->pid == later->pid && earlier->uptime_seconds < later->uptime_seconds;
}

static bool build(struct view *view, struct view *old)
{
    const Wire__Status *later = view->answer->status;
    const Wire__Status *earlier = old->answer ? old->answer->status : later;
    struct stream_key selected = {0};
    if (old->follows_stream)
        selected = old->rows[old->selected].key;
    view->seconds = later->uptime_seconds - earlier->uptime_seconds;
    if (!(view->window = window_between(earlier, later)) || !add_rows(view, old) ||
        !(view->jobs = jobs_compare(view->window, &view->job_count)))
        return false;
    qsort(view->jobs, view->job_count, sizeof(*view->jobs), most_skewed_first);
    find_selected(view, &selected);
    return true;
}

int view_update(struct view *view, Wire__Message *answer, struct error *error)
{
    if (view->answer && !is_same_daemon(view->answer->status, answer->status))
        view_cleanup(view);
    AUTO(view) struct view old = *view;
    *view = (struct view){answer, .first_shown = old.first_shown};
    if (build(view, &old))
        return 0;
    view_cleanup(view);
    return fail_no_memory(error);
}

void view_cleanup(struct view *view)
{
    for (size_t i = 0; i < view->row_count; i++)
        pace_cleanup(&view->rows[i].pace);
    free(view->rows);
    free(view->jobs);
    window_free(view->window);
    wire_message_cleanup(&view->answer);
    *view = (struct view){0};
}

void view_move(struct view *view, long rows)
{
    if (view->row_count == 0)
        return;
    view->selected = (size_t)MAX(MIN((long)view->selected + rows, (long)view->row_count - 1), 0);
    view->follows_stream = true;
}
