#include "engine/stats/outliers.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

#define SLOW_FACTOR 8
#define SHORTEST_SLOW_NS (10 * NS_PER_MS)
#define REMEMBERED_NS (300 * NS_PER_S)

static int slowest_first(const void *left, const void *right)
{
    const struct outlier *a = left, *b = right;
    return (a->cost_ns < b->cost_ns) - (a->cost_ns > b->cost_ns);
}

/* The lock must be held. */
static void tidy(struct outliers *outliers, uint64_t now)
{
    uint64_t oldest_ns = now;
    for (struct outlier *kept = outliers->list; kept < outliers->list + OUTLIERS_KEPT; kept++) {
        if (kept->time_ns + REMEMBERED_NS <= now)
            *kept = (struct outlier){0};
        oldest_ns = kept->cost_ns ? MIN(oldest_ns, kept->time_ns) : oldest_ns;
    }
    qsort(outliers->list, OUTLIERS_KEPT, sizeof(struct outlier), slowest_first);
    outliers->floor_ns = outliers->list[OUTLIERS_KEPT - 1].cost_ns;
    outliers->floor_until_ns = oldest_ns + REMEMBERED_NS;
}

static void remember(struct outliers *outliers, struct outlier sample)
{
    pthread_mutex_lock(&outliers->lock);
    tidy(outliers, sample.time_ns);
    struct outlier *place = outliers->list;
    while (place < outliers->list + OUTLIERS_KEPT - 1 && place->id != sample.id)
        place++;
    if (sample.cost_ns > place->cost_ns)
        *place = sample;
    tidy(outliers, sample.time_ns);
    pthread_mutex_unlock(&outliers->lock);
}

void outliers_consider(struct outliers *outliers, uint64_t id, struct work *work,
                       const struct cpu_mark *mark, uint64_t now)
{
    uint64_t usual_ns = atomic_load_explicit(&outliers->usual_ns, memory_order_relaxed);
    uint64_t slow_ns = usual_ns ? MAX(SLOW_FACTOR * usual_ns, SHORTEST_SLOW_NS) : UINT64_MAX;
    uint64_t floor_ns = now < outliers->floor_until_ns ? outliers->floor_ns : 0;
    if (work_cost_ns(work) <= MIN(slow_ns, floor_ns))
        return;
    uint64_t read_ns = work->read_ns - work->cached_read_ns;
    uint64_t cost_ns = read_ns + MIN(work_worker_ns(work), cpu_mark_used_ns(mark));
    if (cost_ns > slow_ns) {
        work->slow_samples = 1;
        work->slow_ns = cost_ns;
    }
    if (cost_ns > floor_ns)
        remember(outliers, (struct outlier){id, cost_ns, read_ns, now});
}

void outliers_note_batch(struct outliers *outliers, const struct work *work)
{
    if (work->samples == 0)
        return;
    /* Leave a few slow samples out of the mean. If a quarter or more are slow, include them. */
    bool are_few = 4 * work->slow_samples < work->samples;
    uint64_t mean_ns =
        are_few ? (work_cost_ns(work) - work->slow_ns) / (work->samples - work->slow_samples)
                : work_cost_ns(work) / work->samples;
    outliers->usual_ns = outliers->usual_ns ? (3 * outliers->usual_ns + mean_ns) / 4 : mean_ns;
}

void outliers_describe(struct outliers *outliers, const struct source *source,
                       struct outliers_report *report, Wire__StreamStatus *status)
{
    struct outlier list[OUTLIERS_KEPT];
    pthread_mutex_lock(&outliers->lock);
    uint64_t now = now_ns();
    tidy(outliers, now);
    memcpy(list, outliers->list, sizeof(list));
    pthread_mutex_unlock(&outliers->lock);

    status->slowest = report->pointers;
    for (size_t i = 0; i < OUTLIERS_KEPT && list[i].cost_ns > 0; i++) {
        struct sample_name name = {0};
        char text[sizeof(name)];
        source->format->describe(source, list[i].id, &name);
        snprintf(text, sizeof(text), "%s%s%s", name.path, *name.label ? ": " : "", name.label);
        Wire__SlowSample *sample = status->slowest[status->n_slowest++] = &report->samples[i];
        wire__slow_sample__init(sample);
        sample->id = list[i].id;
        sample->name = text_escape(report->names[i], sizeof(report->names[i]), text);
        sample->seconds = (double)list[i].cost_ns / NS_PER_S;
        sample->read_seconds = (double)list[i].read_ns / NS_PER_S;
        sample->age_seconds = (double)(now - list[i].time_ns) / NS_PER_S;
    }
}
