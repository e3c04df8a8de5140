/* Shares a frame's lines among its panels. The streams come first. */
#include "client/feedctl/top/glyph.h"
#include "client/feedctl/top/panels.h"
#include "client/feedctl/top/units.h"
#include "common/util.h"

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
