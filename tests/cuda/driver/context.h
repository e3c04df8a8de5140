/* Primary contexts, the only kind simulated. */
#pragma once

#include "tests/cuda/driver/ledger.h"

struct context {
    int gpu; /* the machine's index */
    bool active, held_by_runtime;
    unsigned references;
    struct claim claim;
};

CUresult device_check(CUdevice device);

/* Fails unless the thread has a live context. */
CUresult context_require(void);
struct context *context_current(void);
CUresult context_find(CUcontext handle, struct context **context);

/* For struct runtime_hooks. These take the lock themselves. */
CUresult context_bind_for_runtime(int device);
CUresult context_reset_for_runtime(void);
