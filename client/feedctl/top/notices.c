/* What needs attention: alerts, faults and the skew of jobs. */
#include "client/feedctl/share.h"
#include "client/feedctl/top/glyph.h"
#include "client/feedctl/top/panels.h"
#include "client/feedctl/top/units.h"
#include "common/util.h"

#define RECENT_FAILURE_SECONDS 60
#define MAX_TITLE_WIDTH 24

/* Shares of a step. */
#define LEAST_SKEW 0.01
#define NOTABLE_SKEW 0.05

/* Counts all notices, and draws the first `limit` of them. */
struct notice_list {
    struct canvas *canvas;
    int limit, count;
};

static bool begin_notice(struct notice_list *notice_list, enum style style, const char *label)
{
    if (notice_list->count++ >= notice_list->limit)
        return false;
    canvas_label(notice_list->canvas, style, label);
    canvas_put(notice_list->canvas, PLAIN, "  ");
    return true;
}

static void draw_title(struct canvas *canvas, const Wire__StreamStatus *stream)
{
    const char *title = stream_title(stream);
    canvas_cell(canvas, STRONG, title, MIN(glyphs_width(title), MAX_TITLE_WIDTH), LEFT);
}

/* `stream` is NULL for node alerts. */
static void post_alerts(struct notice_list *notice_list, const Wire__StreamStatus *stream,
                        Wire__Alert *const *alerts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!begin_notice(notice_list, CRITICAL, "Alert"))
            continue;
        if (stream) {
            draw_title(notice_list->canvas, stream);
            canvas_print(notice_list->canvas, PLAIN, " rank %u: ", stream->job_rank);
        }
        canvas_put(notice_list->canvas, PLAIN, alerts[i]->text);
        canvas_figure(notice_list->canvas, "", FAINT, "for %s",
                      brief_time(alerts[i]->age_seconds).text);
        canvas_end_line(notice_list->canvas);
    }
}

static void post_faults(struct notice_list *notice_list, const Wire__Status *status)
{
    for (size_t i = 0; i < status->n_engines; i++) {
        const Wire__EngineStatus *engine = status->engines[i];
        if (!engine->answering && begin_notice(notice_list, CRITICAL, "Fault")) {
            canvas_print(notice_list->canvas, PLAIN, "engine %u of uid %u is not answering",
                         engine->pid, engine->uid);
            canvas_end_line(notice_list->canvas);
        }
    }
    if (status->engine_failures && status->last_failure_age_seconds < RECENT_FAILURE_SECONDS &&
        begin_notice(notice_list, CRITICAL, "Fault")) {
        canvas_print(notice_list->canvas, PLAIN, "%.0fs ago: %s", status->last_failure_age_seconds,
                     status->last_failure);
        canvas_end_line(notice_list->canvas);
    }
}

static void post_skew(struct notice_list *notice_list, const struct job_skew *job)
{
    const Wire__Trainer *trainer = job->slowest->trainer;
    double step_seconds = share_of(trainer_seconds(trainer), (double)trainer->steps);
    if (job->skew_seconds <= LEAST_SKEW * step_seconds || !begin_notice(notice_list, LABEL, "Skew"))
        return;
    draw_title(notice_list->canvas, job->slowest);
    canvas_print(notice_list->canvas,
                 job->skew_seconds > NOTABLE_SKEW * step_seconds ? WARNING : PLAIN,
                 " rank %u waits %s a step more than the best of %u ranks", job->slowest->job_rank,
                 brief_time(job->skew_seconds).text, job->ranks);
    canvas_figure(notice_list->canvas, "job", PLAIN, "%s", job->slowest->job);
    canvas_end_line(notice_list->canvas);
}

static int post_all(struct canvas *canvas, const struct view *view, int limit)
{
    struct notice_list notice_list = {canvas, .limit = limit};
    post_faults(&notice_list, view->window);
    post_alerts(&notice_list, NULL, view->window->alerts, view->window->n_alerts);
    for (const struct row *row = view->rows; row < view->rows + view->row_count; row++)
        post_alerts(&notice_list, row->now, row->now->alerts, row->now->n_alerts);
    for (size_t i = 0; i < view->job_count; i++)
        post_skew(&notice_list, &view->jobs[i]);
    return notice_list.count;
}

int count_notices(const struct view *view)
{
    return post_all(NULL, view, 0);
}

void draw_notices(struct canvas *canvas, const struct view *view, int lines)
{
    bool tells_of_more = lines > 1 && count_notices(view) > lines;
    int count = post_all(canvas, view, lines - tells_of_more);
    if (tells_of_more) {
        canvas_label(canvas, PLAIN, "");
        canvas_figure(canvas, "", FAINT, "and %d more", count - lines + 1);
        canvas_end_line(canvas);
    }
}
