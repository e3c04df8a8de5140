/* A ring's way to the GPU: pinned memory, device slots, and the copies between them. */
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "client/lib/boundary.h"
#include "client/lib/gpu/driver.h"
#include "client/lib/gpu/fences.h"
#include "client/lib/gpu/gpu.h"
#include "common/awake.h"

/* Device memory for batches that have no slot. The GPU's context must be current. */

/* Starts zeroed. */
struct clones {
    _Atomic(struct dropped_clone *) dropped; /* released, but perhaps still in use */
};

struct dropped_clone {
    struct dropped_clone *next;
    CUdeviceptr memory;
};

/* Allocates device memory and copies `source` into it. Waits for the copy. */
static int clone_new(const uint8_t *source, size_t size, CUstream stream, uint8_t **copy,
                     struct error *error)
{
    CUdeviceptr memory = 0;
    if (driver_check(driver.cuMemAlloc(&memory, size), "allocate device memory for one more batch",
                     error) < 0)
        return error->code;
    CUresult result = driver.cuMemcpyDtoDAsync(memory, (CUdeviceptr)source, size, stream);
    result = result ?: driver.cuStreamSynchronize(stream);
    if (driver_check(result, "copy a batch on the GPU", error) < 0) {
        driver.cuStreamSynchronize(stream);
        driver.cuMemFree(memory);
        return error->code;
    }
    *copy = device_pointer(memory);
    return 0;
}

static void push(struct clones *clones, struct dropped_clone *clone)
{
    clone->next = clones->dropped;
    while (!atomic_compare_exchange_weak(&clones->dropped, &clone->next, clone))
        continue;
}

/* Any thread. Frees `copy` once `use`'s stream is idle, or else leaves it to clones_sweep(). */
static void clones_release(struct clones *clones, uint8_t *copy, struct last_use use)
{
    if (use.kind == USE_NONE || (use.kind == USE_ON_STREAM && !stream_is_capturing(use.stream) &&
                                 driver.cuStreamSynchronize(use.stream) == CUDA_SUCCESS)) {
        driver.cuMemFree((CUdeviceptr)copy);
        return;
    }
    struct dropped_clone *clone = malloc(sizeof(*clone));
    if (clone) {
        clone->memory = (CUdeviceptr)copy;
        push(clones, clone);
    }
}

/* Frees released clones. Synchronises the whole context, which would break a graph capture. */
static void clones_sweep(struct clones *clones)
{
    struct dropped_clone *clone = atomic_exchange(&clones->dropped, NULL);
    bool idle = driver.cuCtxSynchronize() == CUDA_SUCCESS;
    for (struct dropped_clone *next; clone; clone = next) {
        next = clone->next;
        if (idle) {
            driver.cuMemFree(clone->memory);
            free(clone);
        } else {
            push(clones, clone);
        }
    }
}

#define LEASE_TIMEOUT_MS 5000

struct cuda_handoff {
    struct handoff handoff;
    const Wire__Layout *layout;
    uint8_t *ring;
    unsigned process;
    struct fences fences;
    struct clones clones;
    CUstream side_stream;

    CUipcMemHandle exported;
    int lease; /* a pipe that reaches EOF when the engine closes the device slots or dies */
    uint64_t lease_deadline_ns;
    uint8_t pattern[RING_PATTERN_SIZE];

    bool pinned;
    uint64_t uploading, uploaded;
    CUevent upload_events[RING_MAX_SLOTS];
};

static struct cuda_handoff *cuda_of(struct handoff *handoff)
{
    return CONTAINER_OF(handoff, struct cuda_handoff, handoff);
}

#define ENTER(self) \
    AUTO(driver_scope) struct driver_scope scope = driver_enter(fences_context(&(self)->fences))

static uint8_t *host_slot(const struct cuda_handoff *self, unsigned slot)
{
    return self->ring + self->layout->first_slot + slot * self->layout->slot_size;
}

static CUdeviceptr device_slot(const struct cuda_handoff *self, unsigned slot)
{
    return (CUdeviceptr)self->handoff.device_slots + slot * self->layout->payload_size;
}

static int offer(struct handoff *handoff, Wire__Import *import, int *lease, struct error *error)
{
    struct cuda_handoff *self = cuda_of(handoff);
    ENTER(self);
    CUresult result =
        scope.result ?: driver.cuIpcGetMemHandle(&self->exported, device_slot(self, 0));
    if (driver_check(result, "export device memory", error) < 0)
        return error->code;
    int ends[2];
    if (getrandom(self->pattern, sizeof(self->pattern), 0) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail(error, errno, "cannot prepare the handshake: %m");
    memcpy(host_slot(self, self->layout->slots - 1), self->pattern, sizeof(self->pattern));
    self->lease = ends[0];
    *lease = ends[1];
    import->handle = (ProtobufCBinaryData){sizeof(self->exported), (uint8_t *)&self->exported};
    return 0;
}

static int verify(struct handoff *handoff, struct error *error)
{
    struct cuda_handoff *self = cuda_of(handoff);
    ENTER(self);
    uint8_t arrived[RING_PATTERN_SIZE];
    CUdeviceptr last = device_slot(self, self->layout->slots - 1);
    CUresult result = scope.result ?: driver.cuMemcpyDtoH(arrived, last, sizeof(arrived));
    if (driver_check(result, "read the handshake's pattern back", error) < 0)
        return error->code;
    if (memcmp(arrived, self->pattern, sizeof(arrived)) != 0)
        return fail(error, ENODEV, "a pattern that the engine copied did not arrive on this GPU");
    return 0;
}

static int pin(struct handoff *handoff, struct error *error)
{
    struct cuda_handoff *self = cuda_of(handoff);
    ENTER(self);
    size_t size = self->layout->slots * self->layout->slot_size;
    CUresult result =
        scope.result
            ?: driver.cuMemHostRegister(host_slot(self, 0), size, CU_MEMHOSTREGISTER_PORTABLE);
    self->pinned = result == CUDA_SUCCESS;
    for (unsigned slot = 0; handoff->device_slots && slot < self->layout->slots; slot++)
        result =
            result ?: driver.cuEventCreate(&self->upload_events[slot], CU_EVENT_DISABLE_TIMING);
    return driver_check(result, "pin the batches' memory", error);
}

static int busy_slots(struct handoff *handoff, void *stream, uint64_t *slots, struct error *error)
{
    struct cuda_handoff *self = cuda_of(handoff);
    if (self->clones.dropped) {
        ENTER(self);
        if (scope.result == CUDA_SUCCESS && !stream_is_capturing(stream))
            clones_sweep(&self->clones);
    }
    return fences_poll(&self->fences, stream, slots, error);
}

static bool is_capturing(struct handoff *handoff, void *stream)
{
    ENTER(cuda_of(handoff));
    return scope.result == CUDA_SUCCESS && stream_is_capturing(stream);
}

static bool has_work(struct handoff *handoff, void *stream)
{
    ENTER(cuda_of(handoff));
    return scope.result == CUDA_SUCCESS && !stream_is_capturing(stream) &&
           driver.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
}

/* An abandoned upload may still run. That is harmless: the next one follows on the same stream. */
static void reuse(struct handoff *handoff, unsigned slot)
{
    cuda_of(handoff)->uploading &= ~(UINT64_C(1) << slot);
    cuda_of(handoff)->uploaded &= ~(UINT64_C(1) << slot);
}

static int deliver(struct handoff *handoff, unsigned slot, struct error *error)
{
    struct cuda_handoff *self = cuda_of(handoff);
    uint64_t bit = UINT64_C(1) << slot;
    if (!handoff->device_slots || !self->pinned || self->uploaded & bit)
        return 1;
    ENTER(self);
    CUevent event = self->upload_events[slot];
    CUresult result = scope.result;
    if (!(self->uploading & bit)) {
        result = result
                     ?: driver.cuMemcpyHtoDAsync(device_slot(self, slot), host_slot(self, slot),
                                                 self->layout->payload_size, self->side_stream);
        result = result ?: driver.cuEventRecord(event, self->side_stream);
        self->uploading |= result == CUDA_SUCCESS ? bit : 0;
    }
    result = result ?: driver.cuEventQuery(event);
    if (result == CUDA_ERROR_NOT_READY)
        return 0;
    if (driver_check(result, "copy a batch to the GPU", error) < 0)
        return error->code;
    self->uploaded |= bit;
    return 1;
}

static void release(struct handoff *handoff, unsigned slot, struct last_use use)
{
    fences_release(&cuda_of(handoff)->fences, slot, use);
}

static int clone_slot(struct handoff *handoff, const uint8_t *slot, uint8_t **copy,
                      struct error *error)
{
    struct cuda_handoff *self = cuda_of(handoff);
    ENTER(self);
    if (driver_check(scope.result, "use the GPU", error) < 0)
        return error->code;
    return clone_new(slot, self->layout->payload_size, self->side_stream, copy, error);
}

static void free_clone(struct handoff *handoff, uint8_t *copy, struct last_use use)
{
    struct cuda_handoff *self = cuda_of(handoff);
    if (self->process != process_generation())
        return;
    ENTER(self);
    clones_release(&self->clones, copy,
                   scope.result == CUDA_SUCCESS ? use : (struct last_use){.kind = USE_ANYWHERE});
}

/*
 * Work queued on `stream` may still use the target. And a copy from pageable memory may return
 * before its last part has arrived, on the default stream.
 */
static CUresult upload_pageable(CUdeviceptr target, const void *source, size_t size,
                                CUstream stream)
{
    return driver.cuStreamSynchronize(stream)
               ?: driver.cuMemcpyHtoD(target, source, size) ?: driver.cuStreamSynchronize(NULL);
}

static int copy(struct handoff *handoff, void *target, const void *source, bool is_on_host,
                size_t size, void *stream, struct error *error)
{
    ENTER(cuda_of(handoff));
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = scope.result ?: driver.cuStreamIsCapturing(stream, &status);
    if (status != CU_STREAM_CAPTURE_STATUS_NONE || result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return fail(error, EINVAL,
                    "a CUDA graph is being captured, and would replay a read of memory that is "
                    "reused: take the batch before the capture begins");
    if (result == CUDA_SUCCESS && is_on_host)
        result = upload_pageable((CUdeviceptr)target, source, size, stream);
    else if (result == CUDA_SUCCESS)
        result = driver.cuMemcpyDtoDAsync((CUdeviceptr)target, (CUdeviceptr)source, size, stream);
    return driver_check(result, "copy a batch on the GPU", error);
}

/* Waits up to LEASE_TIMEOUT_MS over all calls for the engine to close the device slots. */
static bool lease_has_ended(struct cuda_handoff *self)
{
    struct pollfd end = {.fd = self->lease};
    if (!self->lease_deadline_ns)
        self->lease_deadline_ns = awake_ns() + LEASE_TIMEOUT_MS * NS_PER_MS;
    while (self->lease >= 0) {
        bool overdue = awake_ns() > self->lease_deadline_ns;
        if (poll(&end, 1, overdue ? 0 : LEASE_TIMEOUT_MS / 50) > 0)
            break;
        if (overdue)
            return false;
    }
    return true;
}

static void free_cuda_resources(struct cuda_handoff *self)
{
    fences_drain(&self->fences);
    ENTER(self);
    if (scope.result != CUDA_SUCCESS)
        return;
    if (self->side_stream) {
        if (driver.cuStreamSynchronize(self->side_stream) != CUDA_SUCCESS)
            driver.cuCtxSynchronize();
        driver.cuStreamDestroy(self->side_stream);
    }
    for (size_t slot = 0; slot < RING_MAX_SLOTS && self->upload_events[slot]; slot++)
        driver.cuEventDestroy(self->upload_events[slot]);
    if (self->pinned)
        driver.cuMemHostUnregister(host_slot(self, 0));
    if (self->handoff.device_slots)
        driver.cuMemFree(device_slot(self, 0));
}

static bool try_free(struct handoff *handoff)
{
    struct cuda_handoff *self = cuda_of(handoff);
    if (self->process == process_generation() && fences_context(&self->fences)) {
        if (self->fences.unfenced || self->clones.dropped || !lease_has_ended(self))
            return false;
        free_cuda_resources(self);
        fences_cleanup(&self->fences);
    }
    close_fd(&self->lease);
    free(self);
    return true;
}

static const struct handoff_ops ops = {
    try_free, offer,   verify,  pin,        busy_slots, is_capturing, has_work,
    reuse,    deliver, release, clone_slot, free_clone, copy,
};

static int allocate_slots(struct cuda_handoff *self, struct error *error)
{
    ENTER(self);
    CUdeviceptr memory = 0;
    char action[96];
    snprintf(action, sizeof(action), "allocate %zu MiB on the GPU (try a lower prefetch)",
             (size_t)self->layout->device_bytes / MIB);
    if (driver_check(scope.result ?: driver.cuMemAlloc(&memory, self->layout->device_bytes), action,
                     error) < 0)
        return error->code;
    self->handoff.device_slots = device_pointer(memory);
    return driver_check(driver.cuStreamCreate(&self->side_stream, CU_STREAM_NON_BLOCKING),
                        "create a CUDA stream", error);
}

int handoff_new(const struct gpu_identity *gpu, void *ring, const Wire__Layout *layout,
                struct handoff **created, struct error *error)
{
    struct cuda_handoff *self = calloc(1, sizeof(*self));
    if (!self)
        return fail_no_memory(error);
    self->handoff = (struct handoff){.ops = &ops, .ordinal = gpu->ordinal};
    self->layout = layout;
    self->ring = ring;
    self->process = process_generation();
    self->lease = -1;
    bool on_host = layout->device_bytes == 0;
    if (fences_init(&self->fences, gpu->ordinal, on_host, error) < 0 ||
        (!on_host && allocate_slots(self, error) < 0)) {
        try_free(&self->handoff);
        return error->code;
    }
    *created = &self->handoff;
    return 0;
}
