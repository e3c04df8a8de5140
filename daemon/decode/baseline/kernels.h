/* SIMD kernels from DCT coefficients to RGB, bit-exact with libjpeg-turbo's x86 code. */
#pragma once

#include "decode/baseline/frame.h"

/*
 * Where the entropy decoder puts each coefficient, so that the inverse DCT need not shuffle them.
 *
 * The DCT takes a *group* of blocks as eight vectors, with 128 bits of each vector for each block.
 * Those hold four columns of two rows, interleaved. Rows, and columns too, are in the order in
 * which the DCT pairs them up: 0 and 4, 2 and 6, 7 and 1, 3 and 5.
 */
static inline uint32_t block_place(uint32_t group_blocks, uint32_t block)
{
    uint32_t within = block & (group_blocks - 1);
    return (block - within) * BLOCK_VALUES + within * BLOCK_SIDE;
}

/* The offset of zigzag coefficient `index` from block_place(), where the DC value is. */
static inline uint32_t coefficient_place(uint32_t group_blocks, uint32_t index)
{
    /* Two octal digits each: the row and the column. */
    static const uint8_t zigzag[BLOCK_VALUES] = {
        000, 001, 010, 020, 011, 002, 003, 012, 021, 030, 040, 031, 022, 013, 004, 005,
        014, 023, 032, 041, 050, 060, 051, 042, 033, 024, 015, 006, 007, 016, 025, 034,
        043, 052, 061, 070, 071, 062, 053, 044, 035, 026, 017, 027, 036, 045, 054, 063,
        072, 073, 064, 055, 046, 037, 047, 056, 065, 074, 075, 066, 057, 067, 076, 077,
    };
    static const uint8_t ranks[BLOCK_SIDE] = {0, 5, 2, 6, 1, 7, 3, 4};
    uint32_t row = ranks[zigzag[index] / BLOCK_SIDE], column = ranks[zigzag[index] % BLOCK_SIDE];
    uint32_t nth_vector = column / 4 * 4 + row / 2;
    return nth_vector * group_blocks * BLOCK_SIDE + column % 4 * 2 + row % 2;
}

/* Bytes that a kernel may read or write past the end of a row. */
#define KERNEL_SLACK 192

/* Quantisers repeat after this many blocks, a multiple of every group size and MCU size. */
#define QUANTISER_BLOCKS 12

/* One row of pixels. `chroma` is the nearest chroma row, and `far_chroma` the next nearest. */
struct sample_row {
    const uint8_t *luma;
    const uint8_t *chroma[2], *far_chroma[2];
};

struct block_targets {
    uint8_t *samples;
    size_t stride;
    const int32_t *offsets; /* of each block's top left sample in `samples` */
};

struct pixel_kernels {
    uint32_t group_blocks;

    /* Transforms blocks [first, end), in whole groups, and zeroes their coefficients. */
    void (*inverse_dct)(int16_t *coefficients, const int16_t *quantisers, size_t first, size_t end,
                        const struct block_targets *targets);

    void (*grey)(const uint8_t *luma, size_t width, uint8_t *rgb);
    void (*full_chroma)(const struct sample_row *row, size_t width, uint8_t *rgb);
    /* Reads one extra chroma sample at each end of the row. 4:2:2 has no `far_chroma`. */
    void (*half_chroma)(const struct sample_row *row, size_t width, uint8_t *rgb);
};

extern const struct pixel_kernels neon_pixel_kernels, avx2_pixel_kernels, avx512_pixel_kernels;
