/*
 * Checksums for copies in the cache folder. A copy is followed by one checksum for each block, so
 * that a read can be verified without reading the whole copy. A bitmap in memory says which blocks
 * have been verified, so that later epochs pay nothing.
 */
#pragma once

#include <stdatomic.h>

#include "store/reader.h"

#define CHECKSUM_BLOCK_SIZE (16 * KIB)

/* Whole blocks of a copy. The copy's last block may be short. */
struct blocks {
    uint64_t seed; /* tells this copy from another that once lay in its place */
    uint64_t offset, length;
    const uint8_t *bytes;
};

/* The bytes that the checksums of a copy's first `size` bytes take. */
uint64_t checksums_size(uint64_t size);

/* Returns the sum of the blocks' checksums, and writes each to `checksums` unless that is NULL. */
uint64_t checksums_compute(const struct blocks *blocks, uint8_t *checksums);

/* Compares the blocks with the checksums that start at `copy_end` in `fd`. False if unreadable. */
bool checksums_match(const struct blocks *blocks, int fd, uint64_t copy_end);

/* Widens a read to whole blocks, and sets `must_verify`. */
void read_widen_to_blocks(struct read_request *read);

/* A bitmap has one bit for each block of a copy. Any thread may use it. */
size_t block_bitmap_size(uint64_t copy_size);
bool block_bitmap_has(const _Atomic uint64_t *bitmap, uint64_t offset, uint64_t length);
void block_bitmap_add(_Atomic uint64_t *bitmap, uint64_t offset, uint64_t length);
