/*
 * The files of one stream that runs copy their records from. Any worker thread; nothing here waits
 * for storage. A file is mapped at its first use, keeps no descriptor, and stays mapped until the
 * stream ends.
 */
#pragma once

#include "engine/mapping.h"
#include "engine/pipeline.h"

/* Residency is tested in chunks of the size that the kernel maps at one page fault. */
#define MAPPED_CHUNK_SIZE (64 * KIB)

struct mapped_files;

struct mapped_file {
    const struct source_file *file;
    const uint8_t *bytes;
    struct mapping *mapping;
    unsigned number;             /* counts the stream's mapped files from 0 */
    bool is_in_memory;           /* in tmpfs, which has no reads that refuse to wait */
    _Atomic uint64_t resident[]; /* a bit for each chunk that was found in the page cache */
};

/* For all the streams of an engine. Page tables take up to 1/512 of the bytes. */
#define MAX_MAPPED_BYTES (256 * GIB)

/* `pipeline` must outlive the result. NULL if memory is short. */
struct mapped_files *mapped_files_new(const struct pipeline *pipeline);
void mapped_files_free(struct mapped_files *files);

uint64_t mapped_files_bytes(const struct mapped_files *files);

/* NULL if the file is not local, has changed, is over a limit, or cannot be opened at once. */
struct mapped_file *mapped_files_get(struct mapped_files *files, const struct source_file *file,
                                     struct kept_file *kept);

/* Call after a page fault has waited for storage: every chunk must be tested again. */
void mapped_files_forget_residency(struct mapped_files *files);

static inline bool mapped_chunk_is_resident(const struct mapped_file *mapped, uint64_t chunk)
{
    uint64_t bits = atomic_load_explicit(&mapped->resident[chunk / 64], memory_order_relaxed);
    return bits >> chunk % 64 & 1;
}

/*
 * Tests by a read into `scratch` whether a chunk is in the page cache, and matches its checksums if
 * it has any. Remembers if so.
 */
bool mapped_files_probe(const struct mapped_files *files, struct mapped_file *mapped,
                        uint64_t chunk, uint8_t scratch[MAPPED_CHUNK_SIZE], struct kept_file *kept);

/* Call after copying. True if the bytes were those of the file as it was listed. */
bool mapped_files_confirm(const struct mapped_files *files, const struct mapped_file *mapped,
                          struct kept_file *kept);
