/* How far a step of a slow open has come, when its total is known. Any thread; NULL is accepted. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. It is only shown, so a reader may see the members of two different steps. */
struct byte_progress {
    _Atomic(const char *) activity; /* a literal such as "indexing"; NULL if none is to be shown */
    _Atomic uint64_t done, total;
};

static inline void byte_progress_set(struct byte_progress *progress, const char *activity,
                                     uint64_t done, uint64_t total)
{
    if (!progress)
        return;
    progress->done = done;
    progress->total = total;
    progress->activity = activity;
}

static inline void byte_progress_end(struct byte_progress *progress)
{
    byte_progress_set(progress, NULL, 0, 0);
}

/* Moves one file's `*reached` on to `offset`, so that bytes which are read twice count once. */
static inline void byte_progress_reach(struct byte_progress *progress, uint64_t *reached,
                                       uint64_t offset)
{
    if (!progress || offset <= *reached)
        return;
    progress->done += offset - *reached;
    *reached = offset;
}
