/* An *import* is a client's device memory, opened through CUDA IPC. Calls block; use one thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

#define GPU_UUID_SIZE 16
#define GPU_HANDLE_SIZE 64

struct import_request {
    uint8_t uuid[GPU_UUID_SIZE];
    uint8_t handle[GPU_HANDLE_SIZE];
    void *host; /* host memory to pin: whole pages */
    size_t host_size;
};

struct import;

/*
 * These return 0; -ENOTRECOVERABLE if CUDA has become unusable in this process; or else -ENODEV or
 * -ENOMEM. The caller closes `*opened`.
 */
int import_open(const struct import_request *request, struct import **opened, struct error *error);

/* Copies host bytes to the device, sleeping until they have arrived. */
int import_copy(struct import *import, uint64_t device_offset, const void *host, size_t size,
                struct error *error);

/*
 * Always frees `import`. On success the client may free its device memory. The daemon's context on
 * the GPU is destroyed with its last user.
 */
int import_close(struct import *import, struct error *error);
