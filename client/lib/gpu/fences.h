/* CUDA events that tell when the GPU work queued before a slot's release has finished. */
#pragma once

#include <pthread.h>

#include "client/lib/gpu/driver.h"
#include "client/lib/gpu/gpu.h"
#include "proto/ring.h"

#define FENCES_MAX_GPUS 32

struct fences {
    pthread_mutex_t lock;
    int home;             /* the loader's GPU */
    bool watch_every_gpu; /* any GPU may read pinned memory */
    uint64_t unfenced;    /* slots that were released with no stream named */
    struct gpu_fences {
        CUcontext context; /* NULL until the GPU is seen to be in use */
        uint64_t pending;
        CUevent events[RING_MAX_SLOTS];
    } gpus[FENCES_MAX_GPUS];
};

/* For a zeroed structure. Retains the home GPU's primary context. */
int fences_init(struct fences *fences, int home, bool watch_every_gpu, struct error *error);

/* Waits until all fenced work has finished. */
void fences_drain(struct fences *fences);
void fences_cleanup(struct fences *fences);

static inline CUcontext fences_context(const struct fences *fences)
{
    return fences->gpus[fences->home].context;
}

void fences_release(struct fences *fences, unsigned slot, struct last_use use);

/* As handoff_ops.busy_slots. */
int fences_poll(struct fences *fences, CUstream stream, uint64_t *busy, struct error *error);

/* A context must be current. Also true if the query fails. */
bool stream_is_capturing(CUstream stream);
