/* What the GPU checks run on: made-up images, a daemon of their own to kill, and a GPU consumer. */
#pragma once

#include <limits.h>

#include "client/feedctl/library.h"
#include "client/feedctl/own_daemon.h"
#include "client/lib/internal.h"

#define RIG_IMAGE_SIDE 224
#define RIG_BATCH_SIZE 32
#define RIG_BATCH_BYTES (sizeof(float) * RIG_BATCH_SIZE * 3 * RIG_IMAGE_SIDE * RIG_IMAGE_SIDE)

struct rig {
    struct own_daemon daemon;
    int ordinal;
    char records[PATH_MAX]; /* if not empty, the file that loaders read in place of the images */

    /* From rig_start_gpu() on. */
    struct gpu_identity gpu;
    CUcontext context;
    CUstream stream;
    CUmodule module;
    CUfunction spin;
};

/* Call on a zeroed rig. Touches no GPU, so the caller may still fork. */
int rig_start(struct rig *rig, int ordinal, struct error *error);

/* Leaves the GPU's context current. */
int rig_start_gpu(struct rig *rig, struct error *error);
void rig_cleanup(struct rig *rig);

/* Switches later loaders to rows of an array, which need no decoding. Batch bytes are equal. */
int rig_use_records(struct rig *rig, struct error *error);

enum rig_target {
    RIG_IPC,
    RIG_UPLOAD,
    RIG_GDS,
    RIG_HOST,
    RIG_PINNED
};

/* Every loader gives the same batches. */
int rig_open(const struct rig *rig, enum rig_target target, struct feedd_loader **loader,
             struct error *error);

/* Runs on from one epoch into the next. */
int rig_next(struct feedd_loader *loader, struct feedd_batch **batch, struct error *error);

/* Queues a kernel that keeps the rig's stream busy, as a training step would. */
int rig_compute(const struct rig *rig, uint64_t nanoseconds, struct error *error);
int rig_synchronise(const struct rig *rig, struct error *error);
