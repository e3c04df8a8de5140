/*
 * Reads ranges of files into a client's device memory by GPUDirect Storage. cuFile's reads block,
 * so the reader runs them on its own threads. Unless noted, calls block and must be made on the
 * import's thread. Calls that can fail return 0 or a negative errno.
 */
#pragma once

#include <stdbool.h>

#include "gpu/gds.h"

#define GDS_MAX_FILES 64

struct gds_extent {
    unsigned file; /* index, in the order of gds_reader_add_file() */
    uint64_t file_offset, device_offset, size;
};

struct gds_totals {
    uint64_t reads, bytes, read_ns;
};

struct gds_reader;

/* The buffer size for batches of `ranges` ranges with `bytes` bytes in total. */
uint64_t gds_reader_buffer_size(uint64_t ranges, uint64_t bytes);

int gds_reader_new(const struct import *import, uint64_t buffer_size, struct gds_reader **created,
                   enum gds_mode *mode, struct error *error);

/* Waits for the reads in progress. The import may already be closed. */
void gds_reader_free(struct gds_reader *reader);

/* True if no read is in flight, so that gds_reader_free() would not wait for storage. */
bool gds_reader_is_idle(struct gds_reader *reader);

/*
 * Takes ownership of `fd`, even on failure. It must have O_DIRECT. Reads fail if the file changes.
 */
int gds_reader_add_file(struct gds_reader *reader, int fd, struct error *error);

/*
 * Queued bytes arrive by the end of the next flush. Queueing also flushes when the buffer is full.
 * After either call fails, the reader can only be freed.
 */
int gds_reader_queue(struct gds_reader *reader, struct gds_extent extent, struct error *error);
int gds_reader_flush(struct gds_reader *reader, struct error *error);

/* Returns and resets the totals of the successful flushes. */
struct gds_totals gds_reader_take_totals(struct gds_reader *reader);

/* Thread-safe. Makes current and later flushes fail with -ECANCELED without waiting for reads. */
void gds_reader_interrupt(struct gds_reader *reader);
