/* Prometheus's text format, version 0.0.4. */
#include <math.h>
#include <string.h>

#include "metrics/metrics.h"

static void write_family(void *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Strings on the wire are printable UTF-8 already, so there is no line break to escape. */
static void write_escaped(FILE *out, const char *text)
{
    while (*text) {
        size_t plain = strcspn(text, "\\\"");
        fwrite(text, 1, plain, out);
        text += plain;
        if (*text)
            fprintf(out, "\\%c", *text++);
    }
}

static void write_sample(void *out, const char *name, const struct labels *labels, double value)
{
    fputs(name, out);
    for (size_t i = 0; i < labels->count; i++) {
        fprintf(out, "%c%s=\"", i ? ',' : '{', labels->items[i].name);
        write_escaped(out, label_value(&labels->items[i]));
        fputs(i + 1 < labels->count ? "\"" : "\"}", out);
    }
    /* printf() may write "-nan", which would make Prometheus reject the whole scrape. */
    if (isfinite(value))
        fprintf(out, " %.15g\n", value);
    else
        fputs(" NaN\n", out);
}

int metrics_write_text(const Wire__Status *status, bool names, FILE *out)
{
    return metrics_walk(status, names, &(struct metrics_sink){write_family, write_sample, out});
}
