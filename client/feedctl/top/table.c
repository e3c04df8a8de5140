#include "client/feedctl/top/table.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/feedctl/share.h"
#include "client/feedctl/top/units.h"
#include "common/util.h"
#include "proto/monitor.h"

#define MARKER_WIDTH 2
#define MIN_NAME_WIDTH 6
#define FAIR_NAME_WIDTH 12
#define MAX_NAME_WIDTH 40
#define NOTABLE_STALL_RATIO 0.05
#define STRETCHED 1.5 /* a window longer than this many intervals gets the OVER column */

enum column {
    RANK,
    RATE,
    STALL,
    TREND,
    P50,
    P99,
    LONGEST,
    QUEUE,
    STEP,
    MAIN_STAGE,
    READ,
    DECODE,
    TRANSFORM,
    COLLATE,
    COPY,
    CACHE,
    SPAN,
    COLUMNS
};
_Static_assert(CACHE - READ == STAGES, "a column for each stage, in their order");

/* A width includes the gap before it. */
static const struct {
    const char *title;
    int width;
} columns[COLUMNS] = {
    [RANK] = {"RANK", 5},        [RATE] = {"SAMPLES/S", 10},
    [STALL] = {"STALL", 8},      [TREND] = {"TREND", PACE_TREND + 1},
    [P50] = {"P50", 6},          [P99] = {"P99", 6},
    [LONGEST] = {"MAX", 6},      [QUEUE] = {"QUEUE", 7},
    [STEP] = {"STEP", 6},        [MAIN_STAGE] = {"STAGE", 12},
    [READ] = {"READ", 6},        [DECODE] = {"DECODE", 7},
    [TRANSFORM] = {"TRANSF", 7}, [COLLATE] = {"COLL", 5},
    [COPY] = {"COPY", 5},        [CACHE] = {"CACHE", 6},
    [SPAN] = {"OVER", 6},
};

#define BIT(column) (1U << (column))
#define EVERY_STAGE ((BIT(STAGES) - 1) << READ)

struct layout {
    unsigned shown; /* a bit for each column */
    int name_width;
};

struct cell {
    struct brief brief;
    enum style style;
};

static int width_of(unsigned shown)
{
    int width = MARKER_WIDTH;
    for (enum column column = 0; column < COLUMNS; column++)
        width += shown & BIT(column) ? columns[column].width : 0;
    return width;
}

static bool is_stretched(const struct view *view, const struct row *row)
{
    return trainer_is_active(row->window->trainer) &&
           row->window->seconds > STRETCHED * view->seconds;
}

static struct layout lay_out(const struct view *view, const struct canvas *canvas)
{
    static const unsigned by_importance[] = {
        BIT(RATE),    BIT(RANK), BIT(P99),  BIT(QUEUE), BIT(STEP),   BIT(MAIN_STAGE),
        BIT(LONGEST), BIT(P50),  BIT(SPAN), BIT(CACHE), EVERY_STAGE, BIT(TREND),
    };
    int name_width = MIN_NAME_WIDTH;
    unsigned needless = BIT(SPAN) | (canvas->is_screen ? 0 : BIT(TREND)), shown = BIT(STALL);
    for (const struct row *row = view->rows; row < view->rows + view->row_count; row++) {
        name_width = MAX(name_width, glyphs_width(stream_title(row->now)));
        needless &= is_stretched(view, row) ? ~BIT(SPAN) : ~0U;
    }
    for (size_t i = 0; i < ARRAY_SIZE(by_importance); i++) {
        unsigned more = (shown | by_importance[i]) & ~needless;
        more &= more & EVERY_STAGE ? ~BIT(MAIN_STAGE) : ~0U;
        if (width_of(more) + MIN(name_width, FAIR_NAME_WIDTH) > canvas->width)
            break;
        shown = more;
    }
    int room = MIN(canvas->width - width_of(shown), MAX_NAME_WIDTH);
    return (struct layout){shown, MAX(MIN(MAX(name_width, FAIR_NAME_WIDTH), room), 0)};
}

static enum style stall_style(double stall_ratio)
{
    if (stall_ratio > CRITICAL_STALL_RATIO)
        return CRITICAL;
    return stall_ratio > NOTABLE_STALL_RATIO ? WARNING : GOOD;
}

static struct cell plain(struct brief brief)
{
    return (struct cell){brief, PLAIN};
}

static struct cell faint(const char *text)
{
    return (struct cell){brief_format("%s", text), FAINT};
}

static struct cell stall_cell(const struct row *row)
{
    if (!trainer_is_active(row->window->trainer))
        return faint(row->now->opening ? "opening" : "idle");
    double stall_ratio = row_stall_ratio(row);
    return (struct cell){
        brief_format("%s%.1f%%", row_is_critical(row) ? "!" : "", 100 * stall_ratio),
        stall_style(stall_ratio)};
}

static struct cell queue_cell(const struct row *row)
{
    const Wire__Trainer *trainer = row->window->trainer;
    if (!trainer || !row->now->setup || row->now->setup->prefetch == 0)
        return faint("-");
    double depth = trainer->steps ? trainer_mean_depth(trainer) : row->now->slots_ready;
    return plain(brief_format("%.*f/%u", depth < 9.95, depth, row->now->setup->prefetch));
}

static struct cell trainer_cell(const Wire__Trainer *trainer, enum column column)
{
    if (!trainer_is_active(trainer))
        return faint("-");
    if (trainer->steps == 0) /* the only figure is the current wait */
        return column == LONGEST ? (struct cell){brief_time(trainer->wait_seconds), WARNING}
                                 : faint("-");
    if (column == STEP)
        return plain(brief_time(trainer->step_seconds / (double)trainer->steps));
    if (column == LONGEST)
        return plain(brief_time(trainer->longest_wait_seconds));
    return plain(brief_time(trainer_wait_quantile(trainer, column == P50 ? 0.5 : 0.99)));
}

static struct cell work_cell(const Wire__StreamStatus *window, enum column column)
{
    /* Of a recorded loader, the daemon sees only its own part of a sample's time. */
    if (window->samples == 0 || window->recording ||
        (column == CACHE && !(window->setup && *window->setup->cache)))
        return faint("-");
    if (column == CACHE)
        return plain(brief_share(share_of((double)window->cache_hits, (double)window->samples)));
    enum stage longest = longest_stage(window);
    enum stage stage = column == MAIN_STAGE ? longest : (enum stage)(column - READ);
    struct brief share = brief_share(stage_share(window, stage));
    if (column == MAIN_STAGE)
        return plain(brief_format("%.6s %s", stage_name(stage), share.text));
    return (struct cell){share, stage == longest ? STRONG : PLAIN};
}

static struct cell cell_of(const struct row *row, enum column column)
{
    switch (column) {
    case RANK:
        return plain(brief_format("%u", row->now->job_rank));
    case RATE:
        return plain(brief_count(row_samples_per_second(row)));
    case STALL:
        return stall_cell(row);
    case QUEUE:
        return queue_cell(row);
    case P50:
    case P99:
    case LONGEST:
    case STEP:
        return trainer_cell(row->window->trainer, column);
    case SPAN:
        return faint(trainer_is_active(row->window->trainer) ? brief_time(row->window->seconds).text
                                                             : "-");
    default:
        return work_cell(row->window, column);
    }
}

static void draw_trend(struct canvas *canvas, const struct pace *pace)
{
    unsigned first = PACE_TREND - pace->trend_length;
    canvas_cell(canvas, PLAIN, "", 1 + (int)first, LEFT);
    for (unsigned i = first; i < PACE_TREND; i++)
        canvas_put(canvas, pace->trend[i] == PACE_IDLE ? FAINT : stall_style(pace->trend[i]),
                   glyph_of_level(pace->trend[i]));
}

static void draw_row(struct canvas *canvas, const struct layout *layout, const struct row *row,
                     bool is_selected)
{
    canvas_cell(canvas, STRONG, is_selected ? ">" : "", MARKER_WIDTH, LEFT);
    canvas->is_inverted = is_selected;
    canvas_cell(canvas, trainer_is_active(row->window->trainer) ? STRONG : FAINT,
                stream_title(row->now), layout->name_width, LEFT);
    canvas->is_inverted = false;
    for (enum column column = 0; column < COLUMNS; column++) {
        if (!(layout->shown & BIT(column)))
            continue;
        if (column == TREND) {
            draw_trend(canvas, &row->pace);
        } else {
            struct cell cell = cell_of(row, column);
            canvas_cell(canvas, PLAIN, "", 1, LEFT);
            canvas_cell(canvas, cell.style, cell.brief.text, columns[column].width - 1, RIGHT);
        }
    }
    canvas_end_line(canvas);
}

static void draw_heading(struct canvas *canvas, const struct layout *layout)
{
    canvas->is_inverted = true;
    canvas_cell(canvas, PLAIN, "", MARKER_WIDTH, LEFT);
    canvas_cell(canvas, PLAIN, "STREAM", layout->name_width, LEFT);
    for (enum column column = 0; column < COLUMNS; column++) {
        if (layout->shown & BIT(column))
            canvas_cell(canvas, PLAIN, columns[column].title, columns[column].width, RIGHT);
    }
    canvas_end_line(canvas);
}

void draw_table(struct canvas *canvas, const struct view *view, int lines)
{
    struct layout layout = lay_out(view, canvas);
    draw_heading(canvas, &layout);
    for (size_t i = view->first_shown; i < view->row_count && lines-- > 0; i++)
        draw_row(canvas, &layout, &view->rows[i], i == view->selected);
}

/* More about the selected stream, and its slowest samples. */

#define FIXED_LINES 3
#define FIXED_RECORDING_LINES 2
#define TIME_WIDTH 7
#define NOTE_WIDTH 13

static void draw_identity(struct canvas *canvas, const Wire__StreamStatus *stream)
{
    canvas_label(canvas, LABEL, "Stream");
    canvas_put(canvas, PLAIN, "  ");
    canvas_cell(canvas, STRONG, stream->source,
                MIN(glyphs_width(stream->source), canvas_columns_left(canvas) / 2), KEEP_END);
    canvas_figure(canvas, "rank", PLAIN, "%u of %u", stream->job_rank, MAX(stream->job_size, 1));
    canvas_figure(canvas, "pid", PLAIN, "%u", stream->pid);
    if (stream->skipped > 0)
        canvas_figure(canvas, "skipped", WARNING, "%" PRIu64, stream->skipped);
    canvas_figure(canvas, "batch", PLAIN, "%u", stream->batch_size);
    if (stream->trainer)
        canvas_figure(canvas, "epoch", PLAIN, "%" PRIu64, stream->trainer->epoch);
    if (stream->trainer && stream->trainer->epoch_gaps > 0)
        canvas_figure(canvas, "longest epoch gap", PLAIN, "%s",
                      brief_time(stream->trainer->longest_epoch_gap_seconds).text);
    if (*stream->gpu)
        canvas_figure(canvas, "GPU", PLAIN, "%s by %s", stream->gpu, stream->handoff);
    canvas_end_line(canvas);
}

static void draw_stages(struct canvas *canvas, const Wire__StreamStatus *window)
{
    canvas_label(canvas, LABEL, "A sample");
    for (enum stage stage = 0; stage < STAGES; stage++) {
        double seconds = share_of(stage_seconds(window, stage), (double)window->samples);
        canvas_figure(canvas, stage_name(stage), stage == longest_stage(window) ? STRONG : PLAIN,
                      "%s", window->samples ? brief_time(seconds).text : "-");
    }
    canvas_end_line(canvas);
}

static void draw_reads(struct canvas *canvas, const Wire__StreamStatus *window)
{
    canvas_label(canvas, LABEL, "Reads");
    canvas_figure(canvas, "", PLAIN, "%s/s",
                  brief_bytes(share_of((double)window->bytes_read, window->seconds)).text);
    if (window->storage_reads > 0) {
        canvas_figure(canvas, "from storage", PLAIN, "%s/s",
                      brief_bytes(share_of((double)window->storage_bytes, window->seconds)).text);
        canvas_figure(canvas, "latency", PLAIN, "%s",
                      brief_time(window->storage_seconds / (double)window->storage_reads).text);
    }
    canvas_end_line(canvas);
}

static void draw_slow_sample(struct canvas *canvas, const Wire__SlowSample *sample, bool is_first)
{
    canvas_label(canvas, LABEL, is_first ? "Slowest" : "");
    canvas_cell(canvas, PLAIN, brief_time(sample->seconds).text, TIME_WIDTH, RIGHT);
    if (canvas_columns_left(canvas) > 4 * NOTE_WIDTH) {
        struct brief share = brief_share(share_of(sample->read_seconds, sample->seconds));
        canvas_cell(canvas, FAINT, brief_format("%s read", share.text).text, NOTE_WIDTH - 2, RIGHT);
        canvas_cell(canvas, FAINT, brief_format("%.0fs ago", sample->age_seconds).text,
                    NOTE_WIDTH - 3, RIGHT);
    }
    canvas_put(canvas, PLAIN, "  ");
    canvas_cell(canvas, PLAIN, sample->name, canvas_columns_left(canvas), KEEP_END);
    canvas_end_line(canvas);
}

static void draw_call_site(struct canvas *canvas, const Wire__StreamStatus *window,
                           const Wire__CallSite *site, bool is_first)
{
    char place[512];
    snprintf(place, sizeof(place), "%.480s:%u", site->file, site->line);
    canvas_label(canvas, LABEL, is_first ? "Real" : "");
    canvas_figure(canvas, "", WARNING, "%s",
                  brief_share(stream_recording_share(window, site->images)).text);
    canvas_put(canvas, PLAIN, "  ");
    canvas_cell(canvas, STRONG, site->call,
                MIN(glyphs_width(site->call), canvas_columns_left(canvas) / 2), KEEP_END);
    canvas_put(canvas, PLAIN, "  ");
    canvas_cell(canvas, PLAIN, place, canvas_columns_left(canvas), KEEP_END);
    canvas_end_line(canvas);
}

static void draw_recording(struct canvas *canvas, const Wire__StreamStatus *window)
{
    const Wire__Recording *recording = window->recording;
    canvas_label(canvas, LABEL, "PyTorch");
    canvas_figure(canvas, "workers", PLAIN, "%u", recording->num_workers);
    if (window->samples > 0)
        canvas_figure(canvas, "recorded", STRONG, "%s",
                      brief_share(stream_recording_share(window, recording->recorded_images)).text);
    for (enum stage stage = STAGE_DECODE; recording->images > 0 && stage <= STAGE_TRANSFORM;
         stage++)
        canvas_figure(
            canvas, stage_name(stage), PLAIN, "%s",
            brief_time(share_of(stage_seconds(window, stage), (double)window->samples)).text);
    canvas_end_line(canvas);
    const Wire__CallSite *sites[MONITOR_CALL_SITES];
    for (size_t i = 0, count = recording_rank_sites(recording, sites); i < count; i++)
        draw_call_site(canvas, window, sites[i], i == 0);
}

int count_details(const struct row *row)
{
    const Wire__CallSite *sites[MONITOR_CALL_SITES];
    if (row->window->recording)
        return FIXED_RECORDING_LINES + (int)recording_rank_sites(row->window->recording, sites);
    return FIXED_LINES + (int)row->now->n_slowest;
}

void draw_details(struct canvas *canvas, const struct row *row)
{
    draw_identity(canvas, row->now);
    if (row->window->recording) {
        draw_recording(canvas, row->window);
        return;
    }
    draw_stages(canvas, row->window);
    draw_reads(canvas, row->window);
    for (size_t i = 0; i < row->now->n_slowest; i++)
        draw_slow_sample(canvas, row->now->slowest[i], i == 0);
}
