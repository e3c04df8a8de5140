/* Findings as one page that runs nothing and fetches nothing. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "client/feedctl/tune/document.h"
#include "client/feedctl/tune/plan.h"
#include "client/feedctl/tune/report.h"
#include "common/text.h"
#include "common/util.h"

/* A curve over a few settings, as SVG. Its classes are styled by the report. */

struct chart_point {
    unsigned x;
    double value, lowest, highest; /* the last two end its whisker */
    bool fits, is_chosen;
};

/* The titles are written unescaped. */
struct chart {
    const char *x_title;
    struct chart_point points[MAX_LADDER];
    size_t count;
    double limit; /* a dashed line, unless it is 0 */
    const char *limit_title;
};

#define WIDTH 460
#define HEIGHT 190
#define LEFT 56
#define RIGHT (WIDTH - 64)
#define TOP 14
#define BOTTOM (HEIGHT - 38)
#define MOST_TICKS 5

/* The y axis starts at 0, so that noise is not magnified. */
struct axis {
    double tick;
    int ticks;
};

static struct axis axis_for(const struct chart *chart)
{
    double most = MAX(chart->limit, 1e-3);
    for (size_t i = 0; i < chart->count; i++)
        most = MAX(most, chart->points[i].highest);
    double least_tick = most / MOST_TICKS, decade = pow(10, floor(log10(least_tick)));
    double digit = least_tick / decade;
    double tick = decade * (digit > 5 ? 10 : digit > 2 ? 5 : digit > 1 ? 2 : 1);
    return (struct axis){tick, (int)ceil(most / tick)};
}

static double y_of(struct axis axis, double value)
{
    return BOTTOM - (BOTTOM - TOP) * value / (axis.tick * axis.ticks);
}

static double x_of(const struct chart *chart, size_t index)
{
    return LEFT + (RIGHT - LEFT) * ((double)index + 0.5) / (double)chart->count;
}

static void write_level(FILE *out, const char *class, double y)
{
    fprintf(out, "<path class='%s' d='M%d %.1fH%d'/>", class, LEFT, y, RIGHT);
}

static void write_label(FILE *out, const char *anchor, double x, double y, const char *text)
{
    fprintf(out, "<text text-anchor='%s' x='%.1f' y='%.1f'>%s</text>\n", anchor, x, y, text);
}

static void write_frame(const struct chart *chart, struct axis axis, FILE *out)
{
    char number[32];
    for (int i = 0; i <= axis.ticks; i++) {
        double y = y_of(axis, i * axis.tick);
        snprintf(number, sizeof(number), "%.9g", i * axis.tick);
        write_level(out, "grid", y);
        write_label(out, "end", LEFT - 6, y + 4, number);
    }
    for (size_t i = 0; i < chart->count; i++) {
        snprintf(number, sizeof(number), "%u", chart->points[i].x);
        write_label(out, "middle", x_of(chart, i), BOTTOM + 17, number);
    }
    write_label(out, "middle", (LEFT + RIGHT) / 2.0, HEIGHT - 4, chart->x_title);
    if (chart->limit > 0) {
        write_level(out, "limit", y_of(axis, chart->limit));
        write_label(out, "start", RIGHT + 4, y_of(axis, chart->limit) + 4, chart->limit_title);
    }
}

static void chart_write(const struct chart *chart, FILE *out)
{
    struct axis axis = axis_for(chart);
    fprintf(out, "<svg viewBox='0 0 %d %d' role='img'>\n", WIDTH, HEIGHT);
    write_frame(chart, axis, out);
    fputs("<polyline class='curve' points='", out);
    for (size_t i = 0; i < chart->count; i++)
        fprintf(out, "%.1f,%.1f ", x_of(chart, i), y_of(axis, chart->points[i].value));
    fputs("'/>\n", out);
    for (size_t i = 0; i < chart->count; i++) {
        const struct chart_point *point = &chart->points[i];
        double x = x_of(chart, i);
        fprintf(out, "<path class='whisker' d='M%.1f %.1fh8m-4 0V%.1fm-4 0h8'/>", x - 4,
                y_of(axis, point->lowest), y_of(axis, point->highest));
        fprintf(out, "<circle class='%s' cx='%.1f' cy='%.1f' r='%d'><title>%.1f</title></circle>\n",
                !point->fits       ? "unfit"
                : point->is_chosen ? "chosen"
                                   : "fit",
                x, y_of(axis, point->value), point->is_chosen ? 6 : 4, point->value);
    }
    fputs("</svg>\n", out);
}

/* The page. */

/* Marks a file as our report, which may be overwritten. */
#define OPENING "<!DOCTYPE html>\n<html lang='en'><meta name='generator' content='feedctl tune'>\n"

static const char head[] = OPENING
    "<meta charset='utf-8'><meta name='viewport' content='width=device-width'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<title>feedctl tune</title>\n"
    "<style>\n"
    "body{font:14px/1.45 "
    "system-ui,sans-serif;color:#1f2933;background:#fff;max-width:960px;margin:24px auto;padding:0 "
    "16px}\n"
    "h1{font-size:24px;margin:0 0 8px} h2{font-size:16px;margin:22px 0 6px} p{margin:2px 0}\n"
    ".caveats{background:#fff8e1;padding:8px 12px;margin-top:10px} .caveats:empty{display:none}\n"
    ".charts{display:grid;grid-template-columns:repeat(auto-fit,minmax(340px,1fr));gap:8px 24px}\n"
    "figure{margin:0} figcaption,tr.chosen{font-weight:600} "
    "text,.key{font-size:12px;fill:#52606d;color:#52606d}\n"
    ".grid{stroke:#e4e7eb} .limit{stroke:#52606d;stroke-dasharray:5 4}\n"
    ".curve,.whisker{stroke:#2563eb;fill:none} .curve,circle{stroke-width:2}\n"
    "circle.fit{fill:#2563eb} circle.chosen{fill:#15803d} circle.unfit{fill:#fff;stroke:#b91c1c}\n"
    "table{border-collapse:collapse;width:100%} td,th{padding:2px "
    "8px;text-align:left;vertical-align:top}\n"
    "tr{border-bottom:1px solid #e4e7eb} tr.chosen{background:#e7f6ec} th{white-space:nowrap}\n"
    ".trials :is(td,th)+*{text-align:right} .trials td:last-child,.failed{color:#b91c1c}\n"
    ".facts th{width:130px} .facts td,p{overflow-wrap:anywhere}\n"
    "</style>\n";

/* Escapes `raw`. All untrusted text must enter the page through here. */
static void write_element(FILE *out, const char *tag, const char *raw)
{
    AUTO_FREE char *text = text_escaped(raw);
    fprintf(out, "<%s>", tag);
    for (const char *next = text ?: ""; *next; next++) {
        if (strchr("<>&\"'", *next))
            fprintf(out, "&#%d;", *next);
        else
            fputc(*next, out);
    }
    fprintf(out, "</%s>", tag);
}

static void write_sentences(FILE *out, const struct findings *findings)
{
    for (size_t i = 0; i < findings->verdict.count; i++)
        write_element(out, i ? "p" : "h1", findings->verdict.items[i]);
    fputs("\n<div class='caveats'>", out);
    for (size_t i = 0; i < findings->caveats.count; i++)
        write_element(out, "p", findings->caveats.items[i]);
    fputs("</div>\n", out);
}

static void write_figure(FILE *out, const char *caption, const struct chart *chart)
{
    fprintf(out, "<figure><figcaption>%s, by %s</figcaption>", caption, chart->x_title);
    chart_write(chart, out);
    fputs("</figure>\n", out);
}

static void write_curves(FILE *out, const struct findings *findings, int number)
{
    const struct stage *stage = &findings->sweep.stages[number];
    const struct limits *limits = &findings->bench->plan->limits;
    struct chart rates = {.x_title = stage->name,
                          .limit = stage->best_rate * (1 - limits->tolerance),
                          .limit_title = "tolerance"};
    struct chart waits = {.x_title = stage->name,
                          .limit = 1e3 * limits->wait_budget * limits->step_seconds,
                          .limit_title = "budget"};
    for (size_t i = 0; i < stage->count; i++) {
        const struct trial *trial = &stage->trials[i];
        struct outcome outcome = score_outcome(&trial->score);
        if (outcome.was_refused)
            continue;
        struct chart_point point = {
            .x = number == STAGE_WORKERS ? trial->setting.workers : trial->setting.prefetch,
            .fits = !limits_broken(limits, &outcome),
            .is_chosen = trial == stage->chosen,
        };
        point.value = point.lowest = point.highest = outcome.rate;
        for (unsigned run = 0; run < trial->score.runs; run++) {
            point.lowest = MIN(point.lowest, trial->score.rates[run]);
            point.highest = MAX(point.highest, trial->score.rates[run]);
        }
        rates.points[rates.count++] = point;
        point.value = 1e3 * outcome.wait_p99_seconds;
        point.lowest = 1e3 * score_wait_quantile(&trial->score, 0.5);
        point.highest = 1e3 * trial->score.longest_wait_seconds;
        waits.points[waits.count++] = point;
    }
    write_figure(out, "Samples a second", &rates);
    write_figure(out, "p99 wait in ms", &waits);
}

static void write_trials(FILE *out, const struct findings *findings)
{
    struct table table = {0};
    table_add_sweep(&table, &findings->sweep, &findings->bench->plan->limits);
    fputs("<h2>Measurements</h2>\n<table class='trials'><tr>", out);
    for (size_t column = 0; column < TABLE_COLUMNS; column++)
        write_element(out, "th", table_titles[column]);
    for (const struct table_row *row = table.rows; row < table.rows + table.count; row++) {
        if (row->section)
            fprintf(out, "\n<tr><th colspan='%d'>%s</th>", TABLE_COLUMNS, row->section);
        fputs(row->is_chosen ? "\n<tr class='chosen'>" : "\n<tr>", out);
        for (size_t column = 0; column < TABLE_COLUMNS; column++)
            write_element(out, "td", row->cells[column]);
    }
    fputs(
        "</table>\n<p class='key'>Rates are each rank's, and the median of the runs. Spread: from "
        "the slowest run to the fastest. Epoch: the longest wait for an epoch's first batch. CPUs "
        "and MiB: the engine's. Free: the memory that stayed available.</p>\n",
        out);
}

static void write_facts(FILE *out, const struct findings *findings)
{
    fputs("<h2>Fault check</h2>\n<table class='facts'>", out);
    for (size_t i = 0; i < FAULT_CHECKS; i++) {
        const struct fault_check *check = &findings->faults[i];
        const char *outcome = check->passed ? "passed" : "failed";
        fprintf(out, "\n<tr><th>%s</th><td class='%s'>%s: ", check->title, outcome, outcome);
        write_element(out, "span", check->outcome.text);
    }
    fputs("</table>\n<h2>Conditions</h2>\n<table class='facts'>", out);
    const char *title;
    json_t *value;
    json_object_foreach (findings->conditions, title, value) {
        fputs("\n<tr>", out);
        write_element(out, "th", title);
        write_element(out, "td", json_string_value(value));
    }
    fputs("</table>\n", out);
}

static void write_page(FILE *out, const struct findings *findings)
{
    fputs(head, out);
    write_sentences(out, findings);
    fputs("<h2>Curves</h2>\n<div class='charts'>\n", out);
    write_curves(out, findings, STAGE_WORKERS);
    write_curves(out, findings, STAGE_PREFETCH);
    fputs("</div>\n<p class='key'>Green is the stage's choice, and a red ring breaks a limit. "
          "Whiskers "
          "span the runs' rates, and the waits from the median to the longest.</p>\n",
          out);
    write_trials(out, findings);
    write_facts(out, findings);
    fputs("</html>\n", out);
}

int report_check_path(const char *path, struct error *error)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    if (lstat(path, &(struct stat){0}) == 0 && (whole_file_read(path, &text, &size, error) < 0 ||
                                                strncmp(text, OPENING, strlen(OPENING)) != 0))
        return fail(error, EEXIST, "%s exists and is no earlier report: give another --output",
                    path);
    return whole_file_check_writable(path, error);
}

int report_write(const struct findings *findings, const char *path, struct error *error)
{
    AUTO_FREE char *page = NULL;
    size_t size;
    FILE *out = open_memstream(&page, &size);
    if (!out)
        return fail_no_memory(error);
    write_page(out, findings);
    bool is_whole = !ferror(out);
    if (fclose(out) != 0 || !is_whole)
        return fail_no_memory(error);
    return report_check_path(path, error) ?: whole_file_write(path, page, size, error);
}
