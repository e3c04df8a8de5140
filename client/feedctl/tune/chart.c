#include "client/feedctl/tune/chart.h"

#include <math.h>

#include "common/util.h"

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

void chart_write(const struct chart *chart, FILE *out)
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
