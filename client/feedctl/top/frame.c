#include "client/feedctl/top/frame.h"

#include "client/feedctl/share.h"
#include "client/feedctl/top/table.h"
#include "client/feedctl/top/units.h"
#include "common/util.h"

/* The machine: CPU, memory, storage and GPUs. */

#define CORES_BESIDE_TOTAL 16
#define BARS_IN_GROUP 8
#define LEGEND_WIDTH 12
#define NEARLY_FULL 0.9
#define NOTABLE_SHARE 0.1

static enum style warn_if(bool is_notable)
{
    return is_notable ? WARNING : PLAIN;
}

static void draw_share(struct canvas *canvas, const char *name, double share)
{
    canvas_figure(canvas, name, warn_if(share >= NOTABLE_SHARE), "%s", brief_share(share).text);
}

static Wire__Cpu sum_cpus(const Wire__Node *node, size_t first, size_t count)
{
    Wire__Cpu sum = WIRE__CPU__INIT;
    for (size_t i = first; i < MIN(first + count, node->n_cpus); i++) {
        sum.seconds += node->cpus[i]->seconds;
        sum.busy_seconds += node->cpus[i]->busy_seconds;
        sum.iowait_seconds += node->cpus[i]->iowait_seconds;
        sum.steal_seconds += node->cpus[i]->steal_seconds;
    }
    return sum;
}

static void draw_bars(struct canvas *canvas, const Wire__Node *node, size_t first, size_t bars,
                      size_t cores_in_bar)
{
    for (size_t bar = 0; bar < bars && first < node->n_cpus; bar++, first += cores_in_bar) {
        Wire__Cpu sum = sum_cpus(node, first, cores_in_bar);
        double busy = share_of(sum.busy_seconds, sum.seconds);
        canvas_put(canvas, PLAIN, bar == 0 ? "  " : bar % BARS_IN_GROUP ? "" : " ");
        canvas_put(canvas, busy >= NEARLY_FULL ? WARNING : GOOD, glyph_of_level(busy));
    }
}

static void draw_cores(struct canvas *canvas, const Wire__Node *node, int lines)
{
    canvas_label(canvas, LABEL, "Cores");
    size_t groups =
        (size_t)MAX((canvas_columns_left(canvas) - LEGEND_WIDTH) / (BARS_IN_GROUP + 1), 1);
    size_t cores_in_bar = 1;
    while (groups * BARS_IN_GROUP * cores_in_bar * (size_t)lines < node->n_cpus)
        cores_in_bar *= 2;
    size_t all_groups = div_round_up(node->n_cpus, cores_in_bar * BARS_IN_GROUP);
    size_t bars = BARS_IN_GROUP * div_round_up(all_groups, div_round_up(all_groups, groups));
    for (size_t first = 0; first < node->n_cpus; first += bars * cores_in_bar) {
        if (first > 0)
            canvas_label(canvas, LABEL, "");
        draw_bars(canvas, node, first, bars, cores_in_bar);
        if (first == 0 && cores_in_bar > 1)
            canvas_figure(canvas, "", FAINT, "%zu to a bar", cores_in_bar);
        canvas_end_line(canvas);
    }
}

/* Draws the CPUs used by all engines, and the worst cgroup throttling of any. */
static void draw_engine_cpu(struct canvas *canvas, const Wire__Status *window)
{
    double cpus = 0, throttled = 0;
    for (size_t i = 0; i < window->n_engines; i++) {
        const Wire__EngineUsage *usage = window->engines[i]->usage;
        if (usage) {
            cpus += share_of(usage->cpu_seconds, usage->seconds);
            throttled = MAX(throttled, share_of(usage->throttled_seconds, usage->seconds));
        }
    }
    if (throttled > 0)
        draw_share(canvas, "throttled", throttled);
    canvas_figure(canvas, "engines", PLAIN, "%.1f cores", cpus);
}

static void draw_cpu(struct canvas *canvas, const Wire__Status *window, int core_lines)
{
    const Wire__Node *node = window->node;
    Wire__Cpu all = sum_cpus(node, 0, node->n_cpus);
    canvas_label(canvas, LABEL, "CPU");
    canvas_figure(canvas, "", STRONG, "%s of %zu",
                  brief_share(share_of(all.busy_seconds, all.seconds)).text, node->n_cpus);
    if (node->n_cpus <= CORES_BESIDE_TOTAL)
        draw_bars(canvas, node, 0, node->n_cpus, 1);
    canvas_figure(canvas, "run queue", warn_if(node->runnable > 2 * node->n_cpus), "%u",
                  node->runnable);
    draw_engine_cpu(canvas, window);
    draw_share(canvas, "iowait", share_of(all.iowait_seconds, all.seconds));
    draw_share(canvas, "steal", share_of(all.steal_seconds, all.seconds));
    canvas_end_line(canvas);
    if (node->n_cpus > CORES_BESIDE_TOTAL)
        draw_cores(canvas, node, core_lines);
}

static void draw_pressure(struct canvas *canvas, const Wire__Node *node)
{
    canvas_label(canvas, LABEL, "Pressure");
    draw_share(canvas, "cpu", share_of(node->pressure->cpu_seconds, node->seconds));
    draw_share(canvas, "memory", share_of(node->pressure->memory_seconds, node->seconds));
    draw_share(canvas, "io", share_of(node->pressure->io_seconds, node->seconds));
    canvas_end_line(canvas);
}

static void draw_engine_memory(struct canvas *canvas, const Wire__Status *window)
{
    double resident = 0, pinned = 0;
    for (size_t i = 0; i < window->n_engines; i++) {
        const Wire__EngineStatus *engine = window->engines[i];
        resident += engine->usage ? (double)engine->usage->resident_bytes : 0;
        for (size_t j = 0; j < engine->n_streams; j++)
            pinned += (double)engine->streams[j]->pinned_bytes;
    }
    canvas_figure(canvas, "engines", PLAIN, "%s", brief_bytes(resident).text);
    if (pinned > 0)
        canvas_figure(canvas, "pinned", PLAIN, "%s", brief_bytes(pinned).text);
}

static void draw_memory(struct canvas *canvas, const Wire__Status *window)
{
    const Wire__Node *node = window->node;
    double all = (double)node->memory_bytes, used = MAX(all - (double)node->available_bytes, 0);
    double swapped = (double)node->swapped_in_bytes + (double)node->swapped_out_bytes;
    canvas_label(canvas, LABEL, "Memory");
    canvas_figure(canvas, "", share_of(used, all) >= NEARLY_FULL ? WARNING : STRONG, "%s of %s",
                  brief_bytes(used).text, brief_bytes(all).text);
    canvas_figure(canvas, "swap", PLAIN, "%s", brief_bytes((double)node->swap_used_bytes).text);
    if (swapped > 0)
        canvas_figure(canvas, "swapping", CRITICAL, "%s/s",
                      brief_bytes(share_of(swapped, node->seconds)).text);
    canvas_figure(canvas, "major faults", PLAIN, "%s/s",
                  brief_count(share_of((double)node->major_faults, node->seconds)).text);
    draw_engine_memory(canvas, window);
    canvas_end_line(canvas);
}

static void draw_storage(struct canvas *canvas, const Wire__Node *node)
{
    double bytes = 0, reads = 0, latencies = 0;
    const Wire__Disk *busiest = node->disks[0];
    for (size_t i = 0; i < node->n_disks; i++) {
        const Wire__Disk *disk = node->disks[i];
        bytes += (double)disk->bytes_read;
        reads += (double)disk->reads;
        latencies += disk->read_seconds;
        busiest = disk->busy_seconds > busiest->busy_seconds ? disk : busiest;
    }
    double busy = share_of(busiest->busy_seconds, node->seconds);
    canvas_label(canvas, LABEL, "Storage");
    canvas_figure(canvas, "", STRONG, "%s/s", brief_bytes(share_of(bytes, node->seconds)).text);
    canvas_figure(canvas, "reads", PLAIN, "%s/s", brief_count(share_of(reads, node->seconds)).text);
    canvas_figure(canvas, "latency", PLAIN, "%s",
                  reads > 0 ? brief_time(latencies / reads).text : "-");
    canvas_figure(canvas, "busiest", warn_if(busy >= NEARLY_FULL), "%s %s", busiest->name,
                  brief_share(busy).text);
    canvas_end_line(canvas);
}

static void draw_gpus(struct canvas *canvas, const Wire__Node *node)
{
    canvas_label(canvas, LABEL, "GPU idle");
    for (size_t i = 0; i < node->n_gpus; i++)
        draw_share(canvas, "", node->gpus[i]->idle_share);
    canvas_end_line(canvas);
}

/* The bars of the cores take `core_lines` at most. */
static void draw_node(struct canvas *canvas, const Wire__Status *window, int core_lines)
{
    const Wire__Node *node = window->node;
    if (!node)
        return;
    if (node->n_cpus > 0)
        draw_cpu(canvas, window, core_lines);
    if (node->memory_bytes > 0)
        draw_memory(canvas, window);
    if (node->n_disks > 0)
        draw_storage(canvas, node);
    if (node->pressure)
        draw_pressure(canvas, node);
    if (node->n_gpus > 0)
        draw_gpus(canvas, node);
}

/* What needs attention: alerts, faults and the skew of jobs. */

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

static void draw_stream_title(struct canvas *canvas, const Wire__StreamStatus *stream)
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
            draw_stream_title(notice_list->canvas, stream);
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
    draw_stream_title(notice_list->canvas, job->slowest);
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

static int count_notices(const struct view *view)
{
    return post_all(NULL, view, 0);
}

static void draw_notices(struct canvas *canvas, const struct view *view, int lines)
{
    bool tells_of_more = lines > 1 && count_notices(view) > lines;
    int count = post_all(canvas, view, lines - tells_of_more);
    if (tells_of_more) {
        canvas_label(canvas, PLAIN, "");
        canvas_figure(canvas, "", FAINT, "and %d more", count - lines + 1);
        canvas_end_line(canvas);
    }
}

/* The parts of a frame, from the top down. Each draws whole lines. */

#define ROOMY_HEIGHT 16 /* the least height that shows key help and blank lines */
#define HEIGHT_FOR_CORE_LINE 12
#define MAX_CORE_LINES 4
#define ROWS_BEFORE_NODE 3
#define ROWS_BEFORE_DETAILS 8
#define FAIR_DETAIL_LINES 6

static void draw_title(struct canvas *canvas, const struct view *view, const struct frame *frame)
{
    const Wire__Status *window = view->window;
    size_t critical = 0;
    double rate = 0;
    for (const struct row *row = view->rows; row < view->rows + view->row_count; row++) {
        critical += row_is_critical(row);
        rate += row_samples_per_second(row);
    }
    canvas_label(canvas, STRONG, "feedd");
    if (frame->is_paused)
        canvas_figure(canvas, "", WARNING, "paused");
    if (window->node && *window->node->hostname)
        canvas_figure(canvas, "", STRONG, "%.32s", window->node->hostname);
    canvas_figure(canvas, window->whole_node ? "streams" : "your streams", PLAIN, "%zu",
                  view->row_count);
    if (critical > 0)
        canvas_figure(canvas, "", CRITICAL, "%zu critical", critical);
    canvas_figure(canvas, "samples/s", PLAIN, "%s", brief_count(rate).text);
    canvas_figure(canvas, "interval", PLAIN, "%gs", frame->interval_seconds);
    canvas_figure(canvas, "up", PLAIN, "%s", brief_time(window->uptime_seconds).text);
    canvas_end_line(canvas);
}

static void scroll(struct view *view, size_t lines)
{
    size_t first = MIN(view->first_shown, view->row_count - MIN(lines, view->row_count));
    first = MIN(first, view->selected);
    view->first_shown = view->selected >= first + lines ? view->selected + 1 - lines : first;
}

static void draw_streams(struct canvas *canvas, struct view *view, bool has_gaps)
{
    const struct row *selected = &view->rows[view->selected];
    int available = canvas_rows_left(canvas) - 1, rows = (int)view->row_count;
    int details = MIN(count_details(selected), FAIR_DETAIL_LINES) + has_gaps;
    int lines = MIN(MIN(MAX(available - details, ROWS_BEFORE_DETAILS), rows), available);
    scroll(view, (size_t)MAX(lines, 1));
    draw_table(canvas, view, lines);
    if (lines < rows)
        canvas_print(canvas, FAINT, "  %zu to %zu of %d", view->first_shown + 1,
                     view->first_shown + (size_t)lines, rows);
    if (lines < rows || has_gaps)
        canvas_end_line(canvas);
    draw_details(canvas, selected);
}

static void draw_view(struct canvas *canvas, struct view *view, const struct frame *frame,
                      bool has_gaps)
{
    int height = canvas->height, notices = MIN(count_notices(view), height / 4);
    if (height > 2)
        draw_title(canvas, view, frame);
    canvas->height -= notices + has_gaps + 1 + (int)MAX(MIN(view->row_count, ROWS_BEFORE_NODE), 1);
    draw_node(canvas, view->window, MAX(MIN(height / HEIGHT_FOR_CORE_LINE, MAX_CORE_LINES), 1));
    canvas->height = height;
    draw_notices(canvas, view, notices);
    if (has_gaps)
        canvas_end_line(canvas);
    if (view->row_count > 0) {
        draw_streams(canvas, view, has_gaps);
    } else {
        canvas_put(canvas, FAINT, "No stream is open.");
        canvas_end_line(canvas);
    }
}

static void draw_keys(struct canvas *canvas)
{
    canvas_put(canvas, FAINT, glyphs_choose("q quit  ↑↓ select", "q quit  j/k select"));
    canvas_figure(canvas, "", FAINT, "space pause");
    canvas_figure(canvas, "", FAINT, "P50, P99, MAX: the trainer's waits");
    canvas_figure(canvas, "", FAINT, "!: critical");
    canvas_end_line(canvas);
}

void draw_frame(struct canvas *canvas, struct view *view, const struct frame *frame)
{
    bool is_roomy = canvas->height >= ROOMY_HEIGHT, has_keys = is_roomy && canvas->is_screen;
    canvas->height -= has_keys;
    if (view->seconds > 0) {
        draw_view(canvas, view, frame, is_roomy);
    } else {
        canvas_put(canvas, STRONG, frame->trouble ? "Waiting for the daemon" : "Measuring");
        canvas_end_line(canvas);
        canvas_put(canvas, WARNING, frame->trouble ?: "");
        canvas_end_line(canvas);
    }
    while (canvas->is_screen && canvas_rows_left(canvas) > 0)
        canvas_end_line(canvas);
    canvas->height += has_keys;
    if (has_keys)
        draw_keys(canvas);
}
