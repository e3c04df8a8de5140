/* The engine's side of one stream's hand-off to a GPU. Event loop's thread only. */
#pragma once

#include "base/peer.h"
#include "engine/stream.h"

/* Starts zeroed. */
struct handoff {
    bool has_gpu, wants_gds;
    uint8_t uuid[GPU_UUID_SIZE];
    char pci_bus_id[32];
    uint64_t gpu_bytes;

    uint64_t pinned_bytes, device_bytes; /* set by handoff_size() */

    struct peer *peer;
    struct copier *copier; /* the stream's */
    struct event *import_done;
    char path[16], reason[1024];
};

int handoff_init(struct handoff *handoff, const Wire__Open *request, struct error *error);
void handoff_cleanup(struct handoff *handoff);

/* Computes the stream's pinned and device memory, and writes both to `reserve`. */
void handoff_size(struct handoff *handoff, const struct pipeline *pipeline, Wire__Reserve *reserve);

/* Starts to open the client's device slots. Imported is sent when that has worked or failed. */
int handoff_import(struct handoff *handoff, struct event_base *base, struct peer *peer,
                   struct stream *stream, const Wire__Import *import, int *lease,
                   struct error *error);

int handoff_settle(struct handoff *handoff, const Wire__Handoff *choice, struct error *error);
void handoff_describe(struct handoff *handoff, Wire__StreamStatus *status);
