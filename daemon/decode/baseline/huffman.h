/* A JPEG Huffman code, and the plain way to decode it that the lookup tables fall back on. */
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__AARCH64EL__)
#include <arm_neon.h>
#endif

#include "decode/baseline/frame.h"

#define MAX_DC_BITS 11
#define MAX_AC_BITS 10
#define MAX_BLOCK_BYTES (BLOCK_VALUES * (MAX_CODE_BITS + MAX_DC_BITS) / 8)

/* A code, and the bits of the value that follow it. */
struct symbol {
    uint8_t code_bits; /* 0 if no encoder writes such a code */
    uint8_t value_bits;
    uint8_t advance; /* zigzag distance from the last coefficient; 0 for end of block */
};

struct huffman_code {
    /* For each length, the first code after those of that length, left-aligned in 16 bits. */
    uint16_t ends[MAX_CODE_BITS + 1];
    uint16_t counts_up_to[MAX_CODE_BITS + 1];
    struct symbol symbols[256];
};

/* The Huffman codes by component. Only the entries that frame_tables_owner() returns are set. */
struct frame_codes {
    struct huffman_code dc[MAX_PLANES], ac[MAX_PLANES];
};

void frame_codes_init(struct frame_codes *codes, const struct frame *frame);

/* The length of the code at the start of `top`. Branchless, to avoid mispredictions. */
static inline uint32_t code_length(const struct huffman_code *code, uint16_t top)
{
#ifdef __AVX2__
    __m256i ends = _mm256_loadu_si256((const __m256i *)(code->ends + 1));
    __m256i passed =
        _mm256_cmpeq_epi16(_mm256_min_epu16(ends, _mm256_set1_epi16((short)top)), ends);
    return 1 + __builtin_popcount(_mm256_movemask_epi8(passed)) / 2;
#elif defined(__AARCH64EL__)
    uint16x8_t tops = vdupq_n_u16(top);
    uint16x8_t passed =
        vcgeq_u16(tops, vld1q_u16(code->ends + 1)) + vcgeq_u16(tops, vld1q_u16(code->ends + 9));
    return (uint16_t)(1 - vaddvq_u16(passed)); /* a true comparison is -1 */
#else
    uint32_t length = 1;
    for (size_t i = 1; i <= MAX_CODE_BITS; i++)
        length += top >= code->ends[i];
    return length;
#endif
}

/* The symbol at the top of `bits`. */
static inline struct symbol huffman_decode(const struct huffman_code *code, uint64_t bits)
{
    uint16_t top = (uint16_t)(bits >> (64 - MAX_CODE_BITS));
    uint32_t length = code_length(code, top);
    if (length > MAX_CODE_BITS)
        return (struct symbol){0};
    uint32_t rank = (top - code->ends[length - 1]) >> (MAX_CODE_BITS - length);
    return code->symbols[code->counts_up_to[length - 1] + rank];
}

/* The value of the symbol at the top of `bits`. A first bit of 0 makes it negative. */
static inline int32_t symbol_value(struct symbol symbol, uint64_t bits)
{
    bits <<= symbol.code_bits;
    int32_t stored = (int32_t)(bits >> 1 >> (63 - symbol.value_bits));
    int32_t is_negative = (int32_t)(bits >> 63) - 1;
    return stored - (is_negative & ((1 << symbol.value_bits) - 1));
}
