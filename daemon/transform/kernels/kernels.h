/*
 * The inner loops of a pass. All implementations give the same bytes.
 *
 * The horizontal kernel takes two input rows at a time and writes a *row pair*: for each value, the
 * upper row's level (0 to 255) and the lower row's, as two int16. A 16-bit multiply-add takes that
 * layout directly, so the vertical kernel needs no shuffles. A row pair's values are already in
 * output order: interleaved, or in three planes.
 */
#pragma once

#include <stdbool.h>

#include "base/image.h"
#include "common/dtype.h"

#define BLOCK_COLUMNS 16

/* The vertical kernel works on whole groups, so a row pair is readable a group past its end. */
#define GROUP_VALUES 64

struct pair {
    int16_t first, second;
};

/* Offsets are in bytes from the start of an input row. */
struct column_block {
    uint32_t offsets[BLOCK_COLUMNS]; /* of each column's first tap */
    uint32_t lowest, highest;
};

/* Each column's taps lie within the row, except a tap of weight 0 that completes the last pair. */
struct columns {
    uint32_t block_count, pair_count, shift;
    uint32_t widest_block; /* the largest highest - lowest */
    bool interleaved;
    struct column_block *blocks;
    struct pair *weights; /* [block][pair of taps][column] */
};

/* The level at index i becomes level * gain[i] + bias[i]. Both arrays repeat with period 3. */
struct affine {
    float gain[GROUP_VALUES + 2], bias[GROUP_VALUES + 2];
};

/* One output row: all its values if interleaved, else each plane's in turn. */
struct row_blend {
    const struct pair *const *rows; /* row pairs, aligned to 64 bytes */
    const int16_t *weights;         /* two for each row pair */
    uint32_t pair_count, shift;
    enum dtype dtype;
    bool bypass_cache; /* only if each run starts and ends on a multiple of STREAM_ALIGNMENT */
};

#define STREAM_ALIGNMENT 32

struct run {
    size_t start; /* in the row pairs; a multiple of BLOCK_COLUMNS */
    size_t length;
    const struct affine *affine; /* unused for uint8 */
    void *output;
};

/* A row that needs no filtering. For such a row, `start` in struct run is a channel number. */
struct row_copy {
    const uint8_t *pixels;
    bool interleaved; /* else the run takes every third value */
    enum dtype dtype;
    bool bypass_cache;
};

struct kernels {
    const char *name;
    void (*horizontal)(const struct columns *columns, const uint8_t *upper, const uint8_t *lower,
                       struct pair *output);
    void (*vertical)(const struct row_blend *blend, const struct run *run);
    /* A fast path for passes that only crop, or NULL. */
    void (*copy)(const struct row_copy *row, const struct run *run);
    /* Orders the stores that bypassed the cache before all later ones. */
    void (*fence)(void);
};

extern const struct kernels scalar_kernels, neon_kernels, avx2_kernels, avx512_kernels;

/* Copying is limited by memory bandwidth, so the AVX-512 kernels use this version too. */
void avx2_copy(const struct row_copy *row, const struct run *run);

/* Enumerates the kernel sets, slowest first. NULL after the last one that this CPU can run. */
const struct kernels *kernels_at(size_t index);

/* Selects the kernels for samples that begin after this call. */
void kernels_select(const struct kernels *kernels);
const struct kernels *kernels_selected(void);

static inline size_t columns_plane_length(const struct columns *columns)
{
    return (size_t)columns->block_count * BLOCK_COLUMNS;
}
