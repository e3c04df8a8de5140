/* Device memory for batches that have no slot. The GPU's context must be current. */
#pragma once

#include <stdatomic.h>

#include "client/lib/gpu/driver.h"
#include "client/lib/gpu/gpu.h"

/* Starts zeroed. */
struct clones {
    _Atomic(struct dropped_clone *) dropped; /* released, but perhaps still in use */
};

/* Allocates device memory and copies `source` into it. Waits for the copy. */
int clone_new(const uint8_t *source, size_t size, CUstream stream, uint8_t **copy,
              struct error *error);

/* Any thread. Frees `copy` once `use`'s stream is idle, or else leaves it to clones_sweep(). */
void clones_release(struct clones *clones, uint8_t *copy, struct last_use use);

/* Frees released clones. Synchronises the whole context, which would break a graph capture. */
void clones_sweep(struct clones *clones);
