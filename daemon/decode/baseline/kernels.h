/* SIMD kernels from DCT coefficients to RGB, bit-exact with libjpeg-turbo's x86 code. */
#pragma once

#include "decode/baseline/layout.h"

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

extern const struct pixel_kernels avx2_pixel_kernels, avx512_pixel_kernels;
