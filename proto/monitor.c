#include "proto/monitor.h"

#include "common/util.h"

double recording_share(double images, double images_seen, double samples)
{
    double all = MAX(images_seen, samples);
    return all > 0 ? MIN(images / all, 1) : 0;
}

const char *recording_unit(double images_seen, double samples)
{
    return images_seen > samples ? "images" : "samples";
}

double stream_recording_share(const Wire__StreamStatus *stream, uint64_t images)
{
    return recording_share((double)images, (double)stream->recording->images,
                           (double)stream->samples);
}

size_t recording_rank_sites(const Wire__Recording *recording,
                            const Wire__CallSite *ranked[MONITOR_CALL_SITES])
{
    size_t count = 0;
    for (size_t i = 0; i < MIN(recording->n_call_sites, MONITOR_CALL_SITES); i++) {
        const Wire__CallSite *site = recording->call_sites[i];
        if (site->images == 0)
            continue;
        size_t at = count++;
        for (; at > 0 && ranked[at - 1]->images < site->images; at--)
            ranked[at] = ranked[at - 1];
        ranked[at] = site;
    }
    return count;
}
