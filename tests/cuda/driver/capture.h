/* Graph capture: which calls it bars. What is captured is dropped, since no graph is launched. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "tests/cuda/driver/context.h"

struct capture {
    LIST_ENTRY(capture) link;
    uint64_t id;
    struct stream *origin;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalidated;
};

/* NULL once it has ended. */
struct capture *capture_find(uint64_t id);

/* Each fails if a capture bars that sort of call, and invalidates every one that does. */
CUresult capture_bar_unsafe_call(void);
CUresult capture_bar_context_call(const struct context *context);
CUresult capture_bar_legacy_stream(void);
