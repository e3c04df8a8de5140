/*
 * One loader's connection to an engine: the socket, the ring and the doorbell.
 *
 * When the engine is lost, the link is rebuilt with a new ring, so late writes by the old engine
 * cannot reach a later batch. The old ring lives while its batches are held.
 */
#pragma once

#include "client/lib/diagnosis.h"
#include "client/lib/discover.h"
#include "client/lib/fetcher.h"
#include "client/lib/poller.h"
#include "client/lib/progress.h"
#include "client/lib/slots.h"
#include "feedd/feedd.h"

enum link_state {
    LINK_DOWN,
    LINK_OPENING,
    LINK_STARTING,
    LINK_IMPORTING,
    LINK_UP,
};

struct link {
    /* For as long as the loader is open. */
    bool describe_only; /* set before opening: only fill `opened`, and start no stream */
    bool warm;          /* with describe_only: the daemon first mirrors every file */
    unsigned process;
    Wire__Open *request;
    Wire__Message *opened; /* the first engine's; its body is Opened, with a dataset */
    struct discovery discovery;
    struct fetcher fetcher;
    struct poller poller;
    struct gpu_identity gpu;
    bool has_gpu;
    enum feedd_handoff wanted_path;
    const char *path; /* as feedd_stats names it */
    char reason[sizeof(struct error)];
    enum gds_mode gds_mode;
    char gds_reason[RING_REASON_SIZE];
    uint64_t past_counters[RING_COUNTERS]; /* summed over earlier rings */

    /* For one connection. */
    enum link_state state;
    struct channel *channel;
    struct slots *slots;
    int doorbell, notes;
    bool on_trial; /* the engine has one worker and no other client */
    bool engine_copies;
    struct open_progress progress;
    uint64_t progress_ns; /* when opening last moved on, by awake_ns() */
};

#define LINK_INIT                 \
    {.discovery = DISCOVERY_INIT, \
     .fetcher = FETCHER_INIT,     \
     .poller = POLLER_INIT,       \
     .path = "host",              \
     .doorbell = -1,              \
     .notes = -1}

int link_prepare(struct link *link, const struct feedd_options *options, struct error *error);
void link_cleanup(struct link *link);

/*
 * Advances the connection without waiting. Returns 0 once the link is up, or -EAGAIN with an error
 * text that names what is awaited. After any other failure, call link_drop().
 */
int link_advance(struct link *link, bool for_trial, struct error *error);

/* Ends the connection. `stream` is the consumer's current CUDA stream. */
void link_drop(struct link *link, void *stream);

/* After the engine has ended the stream: fails with the engine's last error, or else -EPIPE. */
int link_explain_end(struct link *link, struct error *error);

/* A ring counter's total since the loader was opened. */
uint64_t link_counter(const struct link *link, enum ring_counter counter);

/* Updates `gds_mode`, since the engine may stop using GPUDirect Storage at any batch. */
void link_follow_gds(struct link *link);

/* After repeated GPU crashes: turns GPUDirect Storage off, or if it is off already, IPC. */
void link_retreat_from_gpu(struct link *link);
