/* Parquet's two encodings of integers. Damage gives zeros, and sets the cursor's `damaged`. */
#pragma once

#include "source/parquet/bytes.h"

/* Numbers of `width` bits, packed from the low bit on. */
struct packed_bits {
    struct cursor bytes;
    uint64_t position; /* in bits */
    unsigned width;
};

/* Runs of one number, and of packed ones. Set `input` and `width`, and zero the rest. */
struct runs {
    struct cursor input;
    unsigned width;
    uint64_t left; /* in the current run */
    bool is_packed;
    uint64_t repeated;
    struct packed_bits packed;
};

uint64_t packed_bits_next(struct packed_bits *bits, bool *damaged);
void runs_start_next(struct runs *runs);

static inline uint64_t runs_next(struct runs *runs)
{
    if (runs->left == 0)
        runs_start_next(runs);
    runs->left--;
    return runs->is_packed ? packed_bits_next(&runs->packed, &runs->input.damaged) : runs->repeated;
}

/* DELTA_BINARY_PACKED. */
struct deltas {
    struct cursor input;
    uint64_t miniblocks, miniblock_size; /* in a block, and in values */
    uint64_t count, taken;
    uint64_t last, least_delta;
    struct cursor widths; /* of the block's remaining miniblocks */
    uint64_t left;        /* in the current miniblock */
    struct packed_bits packed;
};

struct deltas deltas_over(struct cursor input);
uint64_t deltas_next(struct deltas *deltas);

/* The bytes after the last number. */
struct cursor deltas_rest(struct deltas deltas);
