/* What the engine has said of a slow open, and the time that is left. */
#pragma once

#include "feedd/feedd.h"
#include "proto/channel.h"

/* Starts zeroed. */
struct open_progress {
    uint64_t count, done_bytes, total_bytes;
    char activity[32];
    uint64_t updated_ns; /* by awake_ns() */
    uint64_t first_bytes,
        first_ns; /* at this activity's first message, from which the rate counts */
};

void open_progress_update(struct open_progress *progress, const Wire__Progress *message);

/* Calls those of the options' two callbacks for progress that are set. */
void open_progress_report(const struct open_progress *progress,
                          const struct feedd_options *options);
