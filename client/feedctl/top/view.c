#include "client/feedctl/top/view.h"

#include <string.h>

#include "client/feedctl/window.h"
#include "common/util.h"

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
