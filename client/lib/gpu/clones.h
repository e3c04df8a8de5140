/* Device memory for batches that have no slot. The GPU's context must be current. */
#pragma once

#include <stdatomic.h>

#include "client/lib/gpu/driver.h"
#include "client/lib/gpu/gpu.h"

/* Starts zeroed. */
struct clones {
    _Atomic(struct dropped_clone *) dropped; /* released, but perhaps still in use */
};

/* Waits for the copy. */
int clone_new(const uint8_t *source, size_t size, CUstream stream, uint8_t **copy,
              struct error *error);

/* Any thread. Waits for the stream that `use` names. With none, leaves the memory to a sweep. */
void clones_release(struct clones *clones, uint8_t *copy, struct last_use use);

/* Waits for the whole context, which would break a graph capture. */
void clones_sweep(struct clones *clones);
