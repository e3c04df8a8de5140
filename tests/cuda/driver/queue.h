/* Queued work, in the order of submission, and the thread that plays the GPUs. */
#pragma once

#include "tests/cuda/driver/region.h"

enum lane_kind {
    LANE_NON_BLOCKING,
    LANE_BLOCKING,
    LANE_LEGACY,
    LANE_CONTEXT, /* follows all earlier work of its context, and holds nothing up */
};

/* What orders a stream's work. A value, because work outlives a destroyed stream. */
struct lane {
    struct context *context;
    enum lane_kind kind;
    const void *stream;
};

/* One end of a copy. Pageable memory has no region. */
struct place {
    struct region *region;
    void *bytes;
};

/* With only a lane, it marks a point in that lane. */
struct work {
    struct lane lane;
    uint64_t after; /* the ticket of other work to wait for */
    uint64_t duration_ns;
    struct place to, from;
    size_t size;
};

static inline struct lane whole_context(struct context *context)
{
    return (struct lane){.context = context, .kind = LANE_CONTEXT};
}

CUresult queue_start(void);

/* Tickets start at 1. `ticket` may be NULL. */
CUresult queue_add(struct work work, uint64_t *ticket);
bool queue_is_done(uint64_t ticket);
bool queue_is_busy(struct lane lane);
bool queue_uses(const struct region *region);

/* These drop the lock while they wait, so pointers to objects go stale. */
CUresult queue_wait(uint64_t ticket);
CUresult queue_finish(struct work work);

/* The context must have no copy queued. */
void queue_discard(const struct context *context);
