/* A client's device memory, opened through CUDA IPC. Every call blocks, and is for one thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

#define GPU_UUID_SIZE 16
#define GPU_HANDLE_SIZE 64

struct import_request {
    uint8_t uuid[GPU_UUID_SIZE];
    uint8_t handle[GPU_HANDLE_SIZE];
    void *host; /* to be pinned: whole pages */
    size_t host_size;
};

struct import;

/*
 * These fail with -ENOTRECOVERABLE if CUDA is now unusable in this process, and otherwise with
 * -ENODEV or -ENOMEM.
 */
int import_open(const struct import_request *request, struct import **opened, struct error *error);

/* Returns when the bytes are on the device. Sleeps meanwhile. */
int import_copy(struct import *import, uint64_t device_offset, const void *host, size_t size,
                struct error *error);

/* On success the client may free its memory. The last import of a GPU takes our context along. */
int import_close(struct import *import, struct error *error);
