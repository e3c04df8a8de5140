#include "store/depth.h"

#include <stdbool.h>

#include "common/util.h"

#define FIRST_DEPTH 16
#define HEADROOM 3
#define SHORTEST_ROUND 16

/* One round in so many drains the queue, as the bare latency cannot be seen through it. */
#define PROBE_PERIOD 24

#define RATE_MEMORY 0.875

void depth_init(struct depth *depth, uint64_t now)
{
    *depth = (struct depth){.limit = FIRST_DEPTH, .began_ns = now};
}

static bool is_probing(const struct depth *depth)
{
    return depth->rounds % PROBE_PERIOD == 0;
}

static void end_round(struct depth *depth, uint64_t now)
{
    double latency_ns = (double)depth->latency_ns / depth->timed;
    double rate = depth->finished / (double)(now - depth->began_ns + 1);
    if (is_probing(depth) || latency_ns < depth->bare_latency_ns)
        depth->bare_latency_ns = latency_ns;
    depth->best_rate = MAX(rate, depth->best_rate * RATE_MEMORY);

    depth->rounds++;
    double limit = MIN(HEADROOM * depth->best_rate * depth->bare_latency_ns, DEPTH_MOST);
    depth->limit = (unsigned)MAX(is_probing(depth) ? limit / (HEADROOM + 1) : limit, DEPTH_LEAST);
    depth->began_ns = now;
    depth->latency_ns = depth->finished = depth->timed = 0;
}

void depth_note(struct depth *depth, uint64_t began_ns, uint64_t now)
{
    depth->finished++;
    if (began_ns < depth->began_ns)
        return;
    depth->latency_ns += now - began_ns;
    if (++depth->timed >= MAX(2 * depth->limit, SHORTEST_ROUND))
        end_round(depth, now);
}
