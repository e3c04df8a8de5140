#include "engine/stats/rate.h"

#include "common/util.h"

#define RATE_WINDOW_NS (5 * NS_PER_S)

void rate_init(struct rate *rate, uint64_t now, uint64_t total)
{
    rate->older = rate->newer = (struct rate_mark){now, total};
}

void rate_note(struct rate *rate, uint64_t now, uint64_t total)
{
    if (now < rate->newer.time_ns + RATE_WINDOW_NS)
        return;
    rate->older = rate->newer;
    rate->newer = (struct rate_mark){now, total};
}

double rate_per_second(struct rate *rate, uint64_t now, uint64_t total)
{
    rate_note(rate, now, total);
    uint64_t growth = total - MIN(total, rate->older.total);
    return (double)growth * NS_PER_S / (double)(now - rate->older.time_ns + 1);
}
