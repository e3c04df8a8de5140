/* A finished batch: a view of a slot, or a copy of one. */
#pragma once

#include "client/lib/plan.h"
#include "client/lib/slots.h"

/* A batch's own copy of its spilled rows. */
struct spill {
    uint8_t *bytes;
    size_t size;
};

struct batch_tensor {
    struct feedd_tensor tensor;
    int64_t shape[1 + RING_MAX_DIMS], strides[1 + RING_MAX_DIMS];
};

struct feedd_batch {
    atomic_uint references;
    struct slots *slots;             /* NULL for a batch from batch_new_failed() */
    int slot;                        /* -1 for a copy */
    uint8_t *memory, *device_memory; /* device_memory is NULL for a batch on the host */
    atomic_bool given, shared;       /* given to the caller; retained at least once */
    bool is_view;                    /* it does not hold its slot */
    struct step step;
    struct spill spill;
    Wire__Report *report; /* NULL if all went well */
    struct batch_tensor ids, valid, fields[];
};

enum slot_use {
    SLOT_HOLD,
    SLOT_COPY, /* and free the slot */
    SLOT_VIEW, /* leave the slot ready, to be taken later */
};

/* Makes a batch of a ready slot. On failure the slot is unchanged. */
int batch_from_slot(struct slots *slots, unsigned slot, const struct step *step, enum slot_use use,
                    struct feedd_batch **batch, struct error *error);

/* A batch with no memory, whose report is `cause`. NULL if memory is short. */
struct feedd_batch *batch_new_failed(const struct step *step, Wire__Error *cause);

struct feedd_tensor batch_tensor_of(uint32_t dtype, void *data);

int batch_copy(const struct feedd_batch *original, struct feedd_batch **batch, struct error *error);

static inline bool batch_has_failed(const struct feedd_batch *batch)
{
    return batch->report && batch->report->error;
}

/* Whether the batch failed because the engine lacked memory, descriptors or room in a budget. */
bool batch_met_shortage(const struct feedd_batch *batch);
