#pragma once

#include "tests/cuda/driver/capture.h"
#include "tests/cuda/driver/object.h"
#include "tests/cuda/driver/queue.h"

struct stream {
    struct object object;
    enum lane_kind kind;
    pid_t thread; /* whose per-thread default stream it is, or 0 */
    struct capture *capture;
    uint64_t captured, joined; /* work captured, and how much of it another stream waited for */
};

/* A stream of the current context, or one of its default streams. */
CUresult stream_find(CUstream handle, struct stream **stream);

/* The same, if no capture forbids using it. */
CUresult stream_for_work(CUstream handle, struct stream **stream);

/* Queues the work, or captures it and leaves `ticket` alone. */
CUresult stream_submit(struct stream *stream, struct work work, uint64_t *ticket);
