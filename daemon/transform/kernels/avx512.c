/* Needs AVX-512 F, BW, VBMI and VNNI (Ice Lake, Zen 4 and later), and all that avx2.c needs. */
#include <immintrin.h>
#include <string.h>

#include "transform/kernels/kernels.h"

/* Always inlined, so that constant arguments select a specialised loop. */
#define SPECIALISED static inline __attribute__((always_inline))

#define LANES 16
#define VECTORS 4 /* in a step of the vertical kernel */
#define VECTOR_BYTES 64
#define PAIR_BYTES (2 * IMAGE_CHANNELS)

/*
 * The second load may start a pixel past the row's end, so it omits a pixel to stay in the slack.
 */
#define WIDE_BYTES (2 * VECTOR_BYTES - IMAGE_CHANNELS)
#define SECOND_LOAD (UINT64_MAX >> IMAGE_CHANNELS)
#define EVEN_BYTES UINT64_C(0x5555555555555555)

struct rounding {
    __m512i half, shift;
};

static inline struct rounding rounding_for(uint32_t shift)
{
    return (struct rounding){_mm512_set1_epi32(1 << (shift - 1)), _mm512_set1_epi32((int)shift)};
}

/* Adds a pair of taps of one row to the three channels of a block's columns. */
SPECIALISED void add_taps(__m512i *sums, const uint8_t *pixels, const __m512i *orders,
                          __m512i weights, bool wide)
{
    __m512i low = _mm512_loadu_si512(pixels);
    __m512i high = wide ? _mm512_maskz_loadu_epi8(SECOND_LOAD, pixels + VECTOR_BYTES) : low;
#pragma GCC unroll 3
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        __m512i pairs = wide
                            ? _mm512_maskz_permutex2var_epi8(EVEN_BYTES, low, orders[channel], high)
                            : _mm512_maskz_permutexvar_epi8(EVEN_BYTES, orders[channel], low);
        sums[channel] = _mm512_dpwssd_epi32(sums[channel], pairs, weights);
    }
}

static inline __m512i pair_up(__m512i upper, __m512i lower, struct rounding rounding)
{
    upper = _mm512_srav_epi32(upper, rounding.shift);
    lower = _mm512_slli_epi32(_mm512_srav_epi32(lower, rounding.shift), 16);
    __m512i pairs = _mm512_mask_blend_epi16(0xaaaaaaaa, upper, lower);
    pairs = _mm512_max_epi16(pairs, _mm512_setzero_si512());
    return _mm512_min_epi16(pairs, _mm512_set1_epi16(255));
}

/* For each channel, the bytes that make up each column's first pair of taps. */
static inline void tap_orders(const struct column_block *block, __m512i *orders)
{
    __m512i at =
        _mm512_sub_epi32(_mm512_loadu_si512(block->offsets), _mm512_set1_epi32((int)block->lowest));
    at = _mm512_or_si512(at, _mm512_slli_epi32(at, 16));
#pragma GCC unroll 3
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
        orders[channel] =
            _mm512_add_epi32(at, _mm512_set1_epi32(channel | (channel + IMAGE_CHANNELS) << 16));
}

SPECIALISED void filter_block(const struct columns *columns, size_t index, const uint8_t *upper,
                              const uint8_t *lower, struct rounding rounding, bool wide,
                              __m512i *planes)
{
    const struct column_block *block = &columns->blocks[index];
    const struct pair *weights = columns->weights + index * columns->pair_count * BLOCK_COLUMNS;
    __m512i orders[IMAGE_CHANNELS];
    tap_orders(block, orders);
    __m512i above[] = {rounding.half, rounding.half, rounding.half};
    __m512i below[] = {rounding.half, rounding.half, rounding.half};
    for (size_t pair = 0; pair < columns->pair_count; pair++) {
        __m512i pair_weights = _mm512_loadu_si512(weights + pair * BLOCK_COLUMNS);
        size_t offset = block->lowest + pair * PAIR_BYTES;
        add_taps(above, upper + offset, orders, pair_weights, wide);
        add_taps(below, lower + offset, orders, pair_weights, wide);
    }
#pragma GCC unroll 3
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
        planes[channel] = pair_up(above[channel], below[channel], rounding);
}

/* Lanes 0, 3, 6... come from `a`, the next ones from `b`, and the rest from `c`. */
static inline __m512i interleave_lanes(__m512i a, __m512i b, __m512i c)
{
    return _mm512_mask_blend_epi32(0x4924, _mm512_mask_blend_epi32(0x2492, a, b), c);
}

static inline void store_interleaved(const __m512i *planes, struct pair *output)
{
    /* 3 and 16 are coprime, so one permutation of each plane serves all three output vectors. */
    static const int32_t order[] = {10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5};
    __m512i r = _mm512_permutexvar_epi32(_mm512_loadu_si512(order + 2), planes[0]);
    __m512i g = _mm512_permutexvar_epi32(_mm512_loadu_si512(order + 1), planes[1]);
    __m512i b = _mm512_permutexvar_epi32(_mm512_loadu_si512(order), planes[2]);
    _mm512_storeu_si512(output, interleave_lanes(r, g, b));
    _mm512_storeu_si512(output + LANES, interleave_lanes(g, b, r));
    _mm512_storeu_si512(output + 2 * LANES, interleave_lanes(b, r, g));
}

static void filter_rows(struct columns columns, const uint8_t *upper, const uint8_t *lower,
                        struct pair *output)
{
    struct rounding rounding = rounding_for(columns.shift);
    size_t plane = columns_plane_length(&columns);
    for (size_t index = 0; index < columns.block_count; index++) {
        const struct column_block *block = &columns.blocks[index];
        __m512i planes[IMAGE_CHANNELS];
        /* A second load that no tap needs could run past the row's slack. */
        if (block->highest - block->lowest + PAIR_BYTES > VECTOR_BYTES)
            filter_block(&columns, index, upper, lower, rounding, true, planes);
        else
            filter_block(&columns, index, upper, lower, rounding, false, planes);

        if (columns.interleaved) {
            store_interleaved(planes, output + index * LANES * IMAGE_CHANNELS);
            continue;
        }
#pragma GCC unroll 3
        for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
            _mm512_storeu_si512(output + channel * plane + index * LANES, planes[channel]);
    }
}

static void horizontal(const struct columns *columns, const uint8_t *upper, const uint8_t *lower,
                       struct pair *output)
{
    /* Shrinking by more than about 2.6 spreads a block's taps beyond one permutation's reach. */
    if (columns->widest_block + PAIR_BYTES > WIDE_BYTES)
        avx2_kernels.horizontal(columns, upper, lower, output);
    else
        filter_rows(*columns, upper, lower, output);
}

/* The levels still have to be clamped. */
SPECIALISED void blend_step(const struct row_blend *blend, size_t start, struct rounding rounding,
                            __m512i *levels)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < VECTORS; i++)
        levels[i] = rounding.half;
    for (size_t pair = 0; pair < blend->pair_count; pair++) {
        const struct pair *values = blend->rows[pair] + start;
        int32_t bits;
        memcpy(&bits, blend->weights + 2 * pair, sizeof(bits));
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTORS; i++)
            levels[i] = _mm512_dpwssd_epi32(levels[i], _mm512_loadu_si512(values + i * LANES),
                                            _mm512_set1_epi32(bits));
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < VECTORS; i++)
        levels[i] = _mm512_srav_epi32(levels[i], rounding.shift);
}

static inline __m512i to_bytes(const __m512i *levels)
{
    static const int32_t order[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32(levels[0], levels[1]),
                                        _mm512_packs_epi32(levels[2], levels[3]));
    return _mm512_permutexvar_epi32(_mm512_loadu_si512(order), bytes);
}

static inline __m512 to_floats(__m512i levels, const struct affine *affine, size_t index)
{
    levels = _mm512_max_epi32(levels, _mm512_setzero_si512());
    levels = _mm512_min_epi32(levels, _mm512_set1_epi32(255));
    __m512 scaled =
        _mm512_mul_ps(_mm512_cvtepi32_ps(levels), _mm512_loadu_ps(affine->gain + index));
    return _mm512_add_ps(scaled, _mm512_loadu_ps(affine->bias + index));
}

static inline __m512i round_to_bfloat16(__m512 values)
{
    __m512i bits = _mm512_castps_si512(values);
    __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    bits = _mm512_add_epi32(bits, _mm512_add_epi32(odd, _mm512_set1_epi32(0x7fff)));
    return _mm512_srli_epi32(bits, 16);
}

/* Returns output vector `index` of a step. A step has dtype_size() output vectors. */
SPECIALISED __m512i convert(const __m512i *levels, enum dtype dtype, const struct affine *affine,
                            size_t phase, size_t index)
{
    static const int64_t order[] = {0, 2, 4, 6, 1, 3, 5, 7};
    if (dtype == DTYPE_UINT8)
        return to_bytes(levels);
    if (dtype == DTYPE_FLOAT32)
        return _mm512_castps_si512(to_floats(levels[index], affine, phase + index * LANES));
    __m512 low = to_floats(levels[2 * index], affine, phase + 2 * index * LANES);
    __m512 high = to_floats(levels[2 * index + 1], affine, phase + (2 * index + 1) * LANES);
    if (dtype == DTYPE_FLOAT16)
        return _mm512_inserti64x4(
            _mm512_castsi256_si512(_mm512_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT)),
            _mm512_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT), 1);
    __m512i halves = _mm512_packus_epi32(round_to_bfloat16(low), round_to_bfloat16(high));
    return _mm512_permutexvar_epi64(_mm512_loadu_si512(order), halves);
}

/* Writes at most `bytes_left` bytes. Streams in halves, as a row may start mid cache line. */
static inline void store(uint8_t *output, size_t bytes_left, __m512i vector, bool bypass_cache)
{
    if (bypass_cache) {
        _mm256_stream_si256((__m256i *)output, _mm512_castsi512_si256(vector));
        if (bytes_left >= VECTOR_BYTES)
            _mm256_stream_si256((__m256i *)output + 1, _mm512_extracti64x4_epi64(vector, 1));
    } else if (bytes_left >= VECTOR_BYTES) {
        _mm512_storeu_si512(output, vector);
    } else {
        _mm512_mask_storeu_epi8(output, (UINT64_C(1) << bytes_left) - 1, vector);
    }
}

SPECIALISED void write_run(struct row_blend blend, struct run run, enum dtype dtype)
{
    struct rounding rounding = rounding_for(blend.shift);
    size_t size = dtype_size(dtype), phase = 0;
    uint8_t *output = run.output, *end = output + run.length * size;
    for (size_t start = run.start;; start += VECTORS * LANES) {
        __m512i levels[VECTORS];
        blend_step(&blend, start, rounding, levels);
#pragma GCC unroll 4
        for (size_t i = 0; i < size; i++) {
            size_t bytes_left = (size_t)(end - output);
            store(output, bytes_left, convert(levels, dtype, run.affine, phase, i),
                  blend.bypass_cache);
            if (bytes_left <= VECTOR_BYTES)
                return;
            output += VECTOR_BYTES;
        }
        phase = phase == 2 ? 0 : phase + 1; /* advance by 64 values, modulo 3 */
    }
}

static void vertical(const struct row_blend *blend, const struct run *run)
{
    if (blend->dtype == DTYPE_UINT8)
        write_run(*blend, *run, DTYPE_UINT8);
    else if (blend->dtype == DTYPE_FLOAT32)
        write_run(*blend, *run, DTYPE_FLOAT32);
    else if (blend->dtype == DTYPE_FLOAT16)
        write_run(*blend, *run, DTYPE_FLOAT16);
    else
        write_run(*blend, *run, DTYPE_BFLOAT16);
}

static void fence(void)
{
    _mm_sfence();
}

const struct kernels avx512_kernels = {"avx512", horizontal, vertical, avx2_copy, fence};
