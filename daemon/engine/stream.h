/* The engine's side of one loader's ring: it splits requests into rows, and returns batches. */
#pragma once

#include "engine/batch.h"
#include "engine/device/copier.h"
#include "engine/stats/meter.h"
#include "store/page_cache_hint.h"

#define CLAIM_MAX_ROWS 256

/* Consecutive rows of one batch. Each row must go to batch_settle() exactly once. */
struct claim {
    struct batch *batch;
    uint32_t first_row, rows;
    bool is_run; /* for one job to fill together: see workers/run.h */
};

/* Takes `pipeline`, even on failure. `client_doorbell` is for the client to sleep on and to ring.
 */
int stream_new(struct pipeline *pipeline, int ring_fd, struct stream **created,
               int *client_doorbell, struct error *error);

/* Drops the caller's reference. Call when no worker can claim. Claimed rows may finish later. */
void stream_close(struct stream *stream);

/* The client has died, so slots that it did not hold are emptied when the stream ends. */
void stream_orphan(struct stream *stream);

/* At most once for a stream. Fills in the host memory of `import`. The stream owns the copier. */
int stream_start_copier(struct stream *stream, struct import_request *import, bool try_gds,
                        int lease, struct copier **copier, struct error *error);

/* The doorbell: readable when the client rings, and at end of file if it has gone or broken the
 * ring. */
int stream_doorbell(const struct stream *stream);

/*
 * Returns whether new requests have come. Call it when the doorbell rings, and `*again_ns` after
 * the last call, unless that is 0.
 */
bool stream_poll(struct stream *stream, bool rung, uint64_t *again_ns);

/* NULL if no field is ragged. */
struct spill_budget *stream_spill_budget(struct stream *stream);

/* Frees the spilled rows of the batches that the client has taken. */
void stream_free_taken_spills(struct stream *stream);

const struct ring *stream_ring(const struct stream *stream);

/* More than half of the batches that the client keeps ahead are unfinished. */
bool stream_is_behind(const struct stream *stream);

/* How the client broke the ring, or NULL. */
const char *stream_breakage(const struct stream *stream);

/* How soon a stream's next rows are wanted. */
struct need {
    unsigned batches_in_hand; /* batches ready or in progress, ahead of these rows */
    uint64_t step_ns;         /* how long the trainer keeps busy with a batch */
};

/*
 * Fills in `need`. Returns false if no rows are requested, and asks the client to ring the doorbell
 * when some are. Only one thread at a time may be in stream_need() or stream_claim().
 */
bool stream_need(struct stream *stream, struct need *need);

/*
 * Call after stream_need() returned true. Takes up to `max_rows` of the oldest request. If the data
 * is not in the page cache, takes the rest of a run of neighbours instead, for one read. Cheap
 * rows that are in the page cache come as a run, which may be far longer.
 */
struct claim stream_claim(struct stream *stream, uint32_t max_rows);

/* A running mean of a worker's time for one row. Any thread. */
uint64_t stream_row_ns(const struct stream *stream);

/* Storage for the parts of a status that stream_describe() fills in. */
struct stream_report {
    struct meter_report meter;
    struct setup_report setup;
    struct fetcher_report remote;
};

/* Fills in the ring's, the stages' and the trainer's figures. `report` starts zeroed. */
void stream_describe(struct stream *stream, uint64_t trace_since_ns, struct stream_report *report,
                     Wire__StreamStatus *status);

struct meter *stream_meter(struct stream *stream);

struct page_cache_hint *stream_page_cache_hint(struct stream *stream);

/* Any thread. Marks `rows` as done. After the last row, the batch must not be touched. */
void batch_settle(struct batch *batch, uint32_t rows, const struct work *work);
