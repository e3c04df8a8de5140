/*
 * GPUDirect Storage: reads files into a device buffer that the daemon owns, then copies from there
 * to the client's memory, since storage is not known to be able to write to CUDA IPC memory. Every
 * call blocks. Calls that can fail return 0 or a negative errno. All but gds_read() must be made on
 * the import's thread.
 */
#pragma once

#include "common/gds_mode.h"
#include "gpu/import.h"

/* Reads that are not aligned to this, in the file and in the buffer, go through bounce buffers. */
#define GDS_ALIGNMENT 4096

struct gds;
struct gds_handle;

/*
 * Allocates the buffer on the import's GPU. The caller closes `*opened`, which may outlive
 * `import`.
 */
int gds_open(const struct import *import, size_t buffer_size, struct gds **opened,
             enum gds_mode *mode, struct error *error);

/* Deregister all files first. */
void gds_close(struct gds *gds);

/* `fd` must have O_DIRECT. The caller keeps it open until the handle is deregistered. */
int gds_register(int fd, struct gds_handle **handle, struct error *error);
void gds_deregister(struct gds_handle *handle);

struct gds_read {
    struct gds_handle *handle;
    uint64_t file_offset, buffer_offset;
    uint64_t length; /* bytes required; the rest of the last block may be read too */
};

/* Reads from a file into the buffer. Any thread may call it, but not during gds_move(). */
int gds_read(const struct gds *gds, const struct gds_read *read, struct error *error);

struct gds_move {
    uint64_t buffer_offset, device_offset, size;
};

/* Copies from the buffer to the client's device memory, and waits for the copies. */
int gds_move(const struct gds *gds, const struct import *import, const struct gds_move *moves,
             size_t count, struct error *error);
