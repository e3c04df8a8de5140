/*
 * The ring: memory shared by one client and one engine.
 *
 * The client picks a free slot, writes a request ("these positions of this epoch") and queues the
 * slot's number. The engine fills the slot and marks it ready. So the engine keeps no position, and
 * a slot that the client does not queue is never touched: holding and releasing need no protocol.
 *
 * A side that has nothing to do says so here and sleeps on the doorbell, a socket pair. The other
 * side makes a system call only then.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/tally.h"

#include "common/gds_mode.h"

#define RING_VERSION 1
#define RING_MAX_SLOTS 64
#define RING_HELD_SLOTS 2     /* a loop holds one batch while it asks for the next */
#define RING_PATTERN_SIZE 256 /* of the GPU handshake */
#define RING_MAX_DIMS 7       /* of one row */
#define RING_REASON_SIZE 1024

enum ring_slot_state {
    RING_SLOT_FREE,
    RING_SLOT_FILLING, /* the engine's, from ring_submit() to ring_complete() */
    RING_SLOT_READY,
    RING_SLOT_HELD,
};

enum {
    RING_REQUEST_HAS_IDS = 1, /* the client has put its own sample ids in the slot */
    RING_REQUEST_COPY = 2,    /* the slot is ready only once it is in its device slot too */
    RING_REQUEST_UNMIXED = 4, /* batch_transform makes the labels soft, but mixes no rows */
};

struct ring_request {
    uint64_t epoch;
    uint64_t position; /* of row 0 */
    uint32_t stride;   /* positions from one row to the next */
    uint32_t rows;
    uint32_t real_rows; /* the rest are fillers */
    uint32_t flags;
    uint32_t generation;
    uint32_t reserved;
};

/* In an extent's offset: the row is in the spill file, where slot n has the nth span. */
#define RING_SPILLED (UINT64_C(1) << 63)
#define RING_SPILL_SPAN (UINT64_C(1) << 36)

/* As an extent's offset: the row is null, and has no bytes. */
#define RING_NULL (UINT64_C(1) << 62)

/* Where one row of a ragged field lies. With 2 or 3 dimensions, its strides follow its shape. */
struct ring_extent {
    uint64_t offset; /* from the field's offset, or from the start of the slot's span */
    int64_t shape[RING_MAX_DIMS];
};

/* Written by the engine. */
enum ring_counter {
    RING_SAMPLES = 0,
    RING_BYTES_READ = 1,
    RING_READ_NS = 2,
    RING_DECODE_NS = 3,
    RING_TRANSFORM_NS = 4,
    RING_BYTES_COPIED = 5,
    RING_COPY_NS = 6,
    RING_DOORBELLS_HEARD =
        7, /* goes up with each ring of the doorbell, unless the engine is frozen */
    RING_READS = 8,
    RING_BYTES_READ_STAGED = 9,
    RING_CACHE_HITS = 10,
    RING_BYTES_READ_GDS = 15,
    RING_CACHED_READ_NS = 11,
    RING_COLLATE_NS = 12,
    RING_COUNTERS = 32,
};

/* Only ring.c touches the members, but for the tally. */
struct ring {
    alignas(64) _Atomic uint32_t submitted;
    _Atomic uint32_t engine_asleep;
    _Atomic uint32_t engine_polling;
    alignas(64) _Atomic uint32_t client_asleep; /* for this many more completions */
    alignas(64) _Atomic uint32_t generation;
    alignas(64) _Atomic uint8_t queue[RING_MAX_SLOTS];
    _Atomic uint64_t counters[RING_COUNTERS];
    struct ring_slot {
        alignas(64) _Atomic uint32_t state;
        _Atomic uint32_t report_size;
        struct ring_request request;
    } slots[RING_MAX_SLOTS];
    _Atomic uint32_t gds_mode;
    char gds_obstacle[RING_REASON_SIZE];
    alignas(64) struct tally tally; /* written by the client */
};

/* The client's side. One thread at a time, but for ring_mark(). */

/* Queues a request in the current generation. */
void ring_submit(struct ring *ring, unsigned slot, struct ring_request request);

/* After submitting: whether to ring the doorbell. A polling engine needs it only if `urgent`. */
bool ring_must_wake_engine(struct ring *ring, bool urgent);

/* Cancels all requests made so far. The engine may skip them, but still marks them ready. */
void ring_new_generation(struct ring *ring);

bool ring_is_ready(const struct ring *ring, unsigned slot);
uint32_t ring_report_size(const struct ring *ring, unsigned slot);

/* Asks for the doorbell at the next completion. Check the slots once more before sleeping. */
void ring_client_will_sleep(struct ring *ring);

/* The same, but only at the last of several. Fewer may come, so the sleep must have a limit. */
void ring_client_will_sleep_for(struct ring *ring, uint32_t completions);

/* Marks a slot free or held. The engine may then free its spilled rows, so read those first. */
void ring_mark(struct ring *ring, unsigned slot, enum ring_slot_state state);

/* Valid from Imported on. With GDS_OFF it fills in `obstacle`. */
enum gds_mode ring_gds_mode(const struct ring *ring, char obstacle[RING_REASON_SIZE]);

/* The engine's side. Whatever it reads here may be garbage. */

/* Copies out request number `*consumed`. Returns 1, 0 if there is none, or -EPROTO if invalid. */
int ring_take_request(const struct ring *ring, uint32_t *consumed, unsigned slot_count,
                      unsigned *slot, struct ring_request *request);

/* Asks for the doorbell at the next request. Try to take one once more before sleeping. */
void ring_engine_will_sleep(struct ring *ring);

/* Says whether the engine polls the ring on a timer. Returns the number of requests so far. */
uint32_t ring_set_polling(struct ring *ring, bool polling);

bool ring_is_stale(const struct ring *ring, const struct ring_request *request);

/* Hands the slot over. True if the client is asleep, and so needs the doorbell. */
bool ring_complete(struct ring *ring, unsigned slot, uint32_t report_size);

/* GDS_OFF is final. `obstacle` is used only with GDS_OFF. */
void ring_set_gds_mode(struct ring *ring, enum gds_mode mode, const char *obstacle);

bool ring_is_held(const struct ring *ring, unsigned slot);

/* Whether the slot is held or free: the client has taken the last batch in it. */
bool ring_is_taken(const struct ring *ring, unsigned slot);

unsigned ring_count_slots(const struct ring *ring, unsigned slot_count, enum ring_slot_state state);

/* Both sides. */

void ring_set_counter(struct ring *ring, enum ring_counter counter, uint64_t value);
uint64_t ring_counter(const struct ring *ring, enum ring_counter counter);

/* Never blocks, whatever the other side has done to the socket. */
void doorbell_ring(int doorbell);

/* Empties the doorbell. False if the other side has gone. */
bool doorbell_drain(int doorbell);
