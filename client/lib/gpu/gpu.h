/* The CUDA interface for the rest of libfeedd. Without CUDA, gpu_identify() fails. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/channel.h"

struct gpu_identity {
    int ordinal; /* in this process */
    uint8_t uuid[16];
    char name[128], pci_bus_id[32];
    int numa_node; /* as CUDA sees it, or -1 */
    uint64_t total_bytes;
    const char *ipc_obstacle; /* why CUDA IPC must not be used on this GPU, or NULL */
};

/* Describes a GPU. `ordinal` -1 means the current context's GPU, or else 0. Creates no context. */
int gpu_identify(int ordinal, struct gpu_identity *gpu, struct error *error);

/*
 * One loader's GPU resources: device slots that mirror the ring's, or a pinned ring alone. Only the
 * loader's thread may call these, but for those marked "any thread".
 */
struct handoff {
    const struct handoff_ops *ops;
    int ordinal;
    uint8_t *device_slots; /* NULL if batches stay on the host */
};

/* Where GPU work on released memory may still be queued. */
struct last_use {
    enum {
        USE_NONE,
        USE_ON_STREAM,
        USE_ANYWHERE
    } kind;
    void *stream;
};

struct handoff_ops {
    /*
     * Any thread. Waits for the GPU and the engine to finish with the memory, and frees the
     * handoff. Returns false, freeing nothing, if the engine is stuck or a release is not yet
     * fenced.
     */
    bool (*try_free)(struct handoff *handoff);

    /*
     * Starts the IPC handshake: exports the device slots in `import`, and writes a random pattern
     * to the ring. Send `lease`, a pipe, to the engine with the message.
     */
    int (*offer)(struct handoff *handoff, Wire__Import *import, int *lease, struct error *error);
    /* Fails unless the engine has copied that pattern to the device slots. */
    int (*verify)(struct handoff *handoff, struct error *error);
    /* Pins the ring here, for host batches or for uploads of our own. */
    int (*pin)(struct handoff *handoff, struct error *error);

    /*
     * Sets a bit in `slots` for each slot that GPU work may still use. `stream` is the consumer's
     * current stream. Returns 1 if some stay busy until its graph capture ends, 0, or an error.
     */
    int (*busy_slots)(struct handoff *handoff, void *stream, uint64_t *slots, struct error *error);
    /* Whether allocating or freeing anything now would break a graph capture on `stream`. */
    bool (*is_capturing)(struct handoff *handoff, void *stream);
    /* Whether `stream` is known to have work that has not finished. */
    bool (*has_work)(struct handoff *handoff, void *stream);
    /* The slot is about to be filled again. */
    void (*reuse)(struct handoff *handoff, unsigned slot);
    /* For a ready slot: starts any upload. Returns 1 if the batch has arrived, 0 if not yet. */
    int (*deliver)(struct handoff *handoff, unsigned slot, struct error *error);
    /* Any thread. Notes that the consumer has released the slot. */
    void (*release)(struct handoff *handoff, unsigned slot, struct last_use use);

    /* Copies a device slot into newly allocated device memory, and waits for the copy. */
    int (*clone)(struct handoff *handoff, const uint8_t *slot, uint8_t **copy, struct error *error);
    /* Any thread. Waits for the last use, or leaves that to busy_slots(). */
    void (*free_clone)(struct handoff *handoff, uint8_t *copy, struct last_use use);

    /*
     * Any thread. Queues a copy to device memory, and waits for it if the source is on the host.
     * Fails with -EINVAL during a graph capture.
     */
    int (*copy)(struct handoff *handoff, void *target, const void *source, bool is_on_host,
                size_t size, void *stream, struct error *error);
};

/* Allocates device slots if the layout has any. `ring` and `layout` must outlive the handoff. */
int handoff_new(const struct gpu_identity *gpu, void *ring, const Wire__Layout *layout,
                struct handoff **created, struct error *error);
