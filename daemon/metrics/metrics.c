#include "metrics/metrics.h"

#include <math.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "metrics/catalog.h"
#include "proto/histogram.h"

/* Wait buckets end at each power of two from 2^17 ns (0.13 ms) to 2^35 ns (34 s). */
#define SHORTEST_WAIT_BIT 17
#define LONGEST_WAIT_BIT 35

#define WAITS "feedd_trainer_idle_wait_seconds"
#define DEPTHS "feedd_trainer_ready_batches"

static const char *type_of(const char *name)
{
    return strcmp(strrchr(name, '_'), "_total") == 0 ? "counter" : "gauge";
}

static void walk_catalog(const struct subjects *subjects, const struct metrics_sink *sink)
{
    const char *name = "";
    for (const struct metric *metric = metrics_catalog; metric->read; metric++) {
        if (metric->name) {
            name = metric->name;
            sink->family(sink->context, name, type_of(name), metric->help);
        }
        const struct subject_list *list = &subjects->lists[metric->kind];
        for (size_t i = 0; i < list->count; i++) {
            const struct subject *subject = &list->items[i];
            struct labels labels = labels_with(subject->labels, metric->label, metric->value ?: "");
            sink->sample(sink->context, name, &labels,
                         metric->read((const char *)subject->message + metric->offset));
        }
    }
}

static double sum_of_first(size_t first, const uint64_t *counts, size_t size)
{
    double sum = 0;
    for (size_t i = 0; i < MIN(first, size); i++)
        sum += (double)counts[i];
    return sum;
}

static void put_bucket(const struct metrics_sink *sink, const char *name,
                       const struct subject *subject, double bound, double count)
{
    struct labels labels = isinf(bound) ? labels_with(subject->labels, "le", "+Inf")
                                        : labels_with_number(subject->labels, "le", bound);
    sink->sample(sink->context, name, &labels, count);
}

static void walk_waits(const struct subject *subject, const struct metrics_sink *sink)
{
    const Wire__Trainer *trainer = subject->message;
    const uint64_t *counts = trainer->wait_counts;
    size_t size = trainer->n_wait_counts;
    put_bucket(sink, WAITS "_bucket", subject, 0, sum_of_first(1, counts, size));
    for (unsigned bit = SHORTEST_WAIT_BIT; bit <= LONGEST_WAIT_BIT; bit++) {
        uint64_t ns = UINT64_C(1) << bit;
        put_bucket(sink, WAITS "_bucket", subject, (double)ns / NS_PER_S,
                   sum_of_first(histogram_bucket(ns), counts, size));
    }
    double steps = sum_of_first(size, counts, size);
    put_bucket(sink, WAITS "_bucket", subject, INFINITY, steps);
    /* Round to whole nanoseconds: a sum that shrank by rounding would look like a restart. */
    double ns = round((trainer->wait_seconds - trainer->gpu_busy_wait_seconds) * NS_PER_S);
    sink->sample(sink->context, WAITS "_sum", &subject->labels, MAX(ns, 0) / NS_PER_S);
    sink->sample(sink->context, WAITS "_count", &subject->labels, steps);
}

static void walk_depths(const struct subject *subject, const struct metrics_sink *sink)
{
    static const unsigned bounds[] = {0, 1, 2, 3, 4, 8, 16};
    const Wire__Trainer *trainer = subject->message;
    const uint64_t *counts = trainer->depth_counts;
    size_t size = trainer->n_depth_counts;
    for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
        put_bucket(sink, DEPTHS "_bucket", subject, bounds[i],
                   sum_of_first(bounds[i] + 1, counts, size));
    double steps = sum_of_first(size, counts, size), batches = 0;
    for (size_t depth = 0; depth < size; depth++)
        batches += (double)depth * (double)counts[depth];
    put_bucket(sink, DEPTHS "_bucket", subject, INFINITY, steps);
    sink->sample(sink->context, DEPTHS "_sum", &subject->labels, batches);
    sink->sample(sink->context, DEPTHS "_count", &subject->labels, steps);
}

int metrics_walk(const Wire__Status *status, bool names, const struct metrics_sink *sink)
{
    AUTO(subjects) struct subjects subjects = {0};
    if (subjects_gather(&subjects, status, names) < 0)
        return -ENOMEM;
    walk_catalog(&subjects, sink);

    const struct subject_list *trainers = &subjects.lists[OF_TRAINER];
    sink->family(sink->context, WAITS, "histogram",
                 "Each step's wait for its batch, less the time in which its GPU had work.");
    for (size_t i = 0; i < trainers->count; i++)
        walk_waits(&trainers->items[i], sink);
    sink->family(sink->context, DEPTHS, "histogram", "The batches that each step found ready.");
    for (size_t i = 0; i < trainers->count; i++)
        walk_depths(&trainers->items[i], sink);
    return 0;
}

/* Prometheus's text format, version 0.0.4. */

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
