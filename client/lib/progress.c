#include "client/lib/progress.h"

#include <stdio.h>
#include <string.h>

#include "common/awake.h"
#include "common/util.h"

#define MINUTE 60.0
#define HOUR (60 * MINUTE)

void open_progress_update(struct open_progress *progress, const Wire__Progress *message)
{
    progress->updated_ns = awake_ns();
    if (message->total_bytes != progress->total_bytes ||
        message->done_bytes < progress->done_bytes ||
        strcmp(message->activity, progress->activity) != 0) {
        progress->first_bytes = message->done_bytes;
        progress->first_ns = progress->updated_ns;
    }
    progress->count = message->files;
    progress->done_bytes = message->done_bytes;
    progress->total_bytes = message->total_bytes;
    snprintf(progress->activity, sizeof(progress->activity), "%s", message->activity);
}

static double estimate_seconds_left(const struct open_progress *progress)
{
    uint64_t moved = progress->done_bytes - progress->first_bytes;
    if (moved == 0 || progress->done_bytes > progress->total_bytes)
        return -1;
    double seconds = (double)(progress->updated_ns - progress->first_ns) / NS_PER_S;
    return seconds * (double)(progress->total_bytes - progress->done_bytes) / (double)moved;
}

static void summarise(const struct feedd_progress *report, char *text, size_t size)
{
    double done = (double)report->done_bytes, total = (double)report->total_bytes;
    double unit = total >= GIB ? GIB : MIB, left = report->seconds_left;
    size_t length =
        (size_t)snprintf(text, size, "%.1f of %.1f %s (%d%%)", done / unit, total / unit,
                         total >= GIB ? "GiB" : "MiB", (int)MIN(100 * done / total, 100));
    if (left >= 2 * HOUR)
        snprintf(text + length, size - length, ", about %.1f h left", left / HOUR);
    else if (left >= 2 * MINUTE)
        snprintf(text + length, size - length, ", about %.0f min left", left / MINUTE);
    else if (left >= 0)
        snprintf(text + length, size - length, ", about %.0f s left", MAX(left, 1));
}

void open_progress_report(const struct open_progress *progress, const struct feedd_options *options)
{
    if (options->progress)
        options->progress(options->context, progress->count);
    if (!options->detailed_progress)
        return;
    char summary[128] = "";
    struct feedd_progress report = {
        .count = progress->count,
        .done_bytes = progress->done_bytes,
        .total_bytes = progress->total_bytes,
        .seconds_left = estimate_seconds_left(progress),
        .activity = *progress->activity ? progress->activity : "indexing",
        .summary = summary,
    };
    if (report.total_bytes)
        summarise(&report, summary, sizeof(summary));
    options->detailed_progress(options->context, &report);
}
