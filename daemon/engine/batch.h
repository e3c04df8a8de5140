/* A batch in the engine: the workers fill its slot, and a copier may then copy that to a GPU. */
#pragma once

#include <sys/queue.h>

#include "engine/pipeline.h"
#include "engine/report.h"
#include "engine/stats/work.h"
#include "gpu/import.h"

/* A copy from a slot to its device slot. */
struct copy {
    STAILQ_ENTRY(copy) link;
    const void *host;
    uint64_t device_offset, size;
    uint64_t spent_ns, bytes_read_gds;
    /* Optional, in place of a plain copy. It sets spent_ns and bytes_read_gds itself. */
    int (*run)(struct copy *copy, struct import *import, struct error *error);
    /* Called on the copier's thread, when the bytes are on the device or `error` is set. */
    void (*done)(struct copy *copy, const struct error *error);
};

/* One request being filled. It keeps its stream alive until batch_settle() has every row. */
struct batch {
    struct stream *stream;
    const struct pipeline *pipeline;
    struct run_plan *run_plan; /* NULL if the stream cannot have runs */
    const struct ring *ring;
    const atomic_bool *stream_closed;
    uint8_t *slot;
    struct ragged_pool pool;
    struct ring_request request; /* a checked copy */
    uint64_t gds_fields;         /* a bit for each field that the workers leave to the copier */
    struct report report;

    /* Private to the stream and its copier. */
    STAILQ_ENTRY(batch) link;
    struct copy copy;
    struct note *copy_note;
    atomic_bool busy;
    uint32_t claimed_rows;
    _Atomic uint32_t unsettled_rows;
    struct shared_work work;
    uint64_t requested_ns, begun_ns, filled_ns;
};

/* False once the batch is cancelled or its stream closed, so its other rows can be skipped. */
static inline bool batch_is_wanted(const struct batch *batch)
{
    return !*batch->stream_closed && !ring_is_stale(batch->ring, &batch->request);
}

static inline struct draw_key batch_key_of_row(const struct batch *batch, uint32_t row)
{
    const struct ring_request *request = &batch->request;
    return (struct draw_key){batch->pipeline->seed, request->epoch,
                             request->position + (uint64_t)row * request->stride};
}

/* Where the slot has the id of a row's sample. */
static inline uint8_t *batch_id_of_row(const struct batch *batch, uint32_t row)
{
    return batch->slot + batch->pipeline->layout.ids_offset + row * sizeof(uint64_t);
}
