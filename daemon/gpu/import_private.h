/* The definition of struct import, private to this folder. */
#pragma once

#include "gpu/runtime.h"

struct import {
    int ordinal; /* the GPU; -1 until context_enter() succeeds */
    void *device_memory, *pinned;
    cudaStream_t stream;
    cudaEvent_t event;
};

/* Sleeps until the stream is idle. `queued` is the result of queueing the copies. */
int import_await_copies(const struct import *import, cudaError_t queued, const char *action,
                        struct error *error);
