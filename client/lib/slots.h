/* The client's mapping of a ring. Batches share it, and it lasts as long as the last of them. */
#pragma once

#include "client/lib/gpu/gpu.h"
#include "proto/channel.h"
#include "proto/ring.h"

struct slots {
    atomic_uint references;
    _Atomic uint64_t held; /* a bit for each slot that a batch is using */
    atomic_bool closed;
    unsigned process;
    struct ring *ring;
    size_t size;
    int spill_fd; /* -1 if no field is ragged, and once closed */
    Wire__Layout *layout;
    struct handoff *handoff; /* NULL unless a GPU is involved */
    struct slots *next_leftover;
};

/* Checks the layout, and creates and allocates the memory. `ring_fd` is for the engine. */
int slots_new(const Wire__Layout *layout, uint32_t batch_size, struct slots **created, int *ring_fd,
              struct error *error);

/* Gives up the loader's reference, and the memory of every slot that is not held. */
void slots_close(struct slots *slots);

void slots_retain(struct slots *slots);
void slots_release(struct slots *slots);

/*
 * Frees what it can of closed loaders' rings that are on the same GPU as `live`. `stream` is the
 * consumer's current CUDA stream.
 */
void leftovers_sweep(const struct handoff *live, void *stream);

uint8_t *slots_memory(const struct slots *slots, unsigned slot);

/* NULL if batches stay on the host. */
uint8_t *slots_device_memory(const struct slots *slots, unsigned slot);

void slots_hold(struct slots *slots, unsigned slot);
/* Any thread. */
void slots_let_go(struct slots *slots, unsigned slot, struct last_use use);

static inline uint64_t slot_bit(unsigned slot)
{
    return UINT64_C(1) << slot;
}
