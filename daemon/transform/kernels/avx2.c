/* Needs AVX2 and F16C. */
#include <string.h>

#include "common/util.h"
#include "transform/kernels/avx2.h"
#include "transform/kernels/kernels.h"

#define VECTORS 4 /* in a step of the vertical kernel */
#define STEP_VALUES (VECTORS * LANES)

struct rounding {
    __m256i half, shift;
};

static inline struct rounding rounding_for(uint32_t shift)
{
    return (struct rounding){_mm256_set1_epi32(1 << (shift - 1)), _mm256_set1_epi32((int)shift)};
}

static inline __m256i broadcast_pair(const void *pair)
{
    int32_t bits;
    memcpy(&bits, pair, sizeof(bits));
    return _mm256_set1_epi32(bits);
}

static inline __m256i add_weighted(__m256i sums, __m256i pairs, __m256i weights)
{
    return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, weights));
}

/* From the pixels at byte `at` of each half: (R, next R), (G, next G), (B, next B), (0, 0). */
SPECIALISED __m256i tap_pairs(__m256i pixels, char at)
{
    __m128i order = _mm_setr_epi8(at, -1, at + 3, -1, at + 1, -1, at + 4, -1, at + 2, -1, at + 5,
                                  -1, -1, -1, -1, -1);
    return _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(order));
}

struct two_rows {
    const uint8_t *upper, *lower;
};

static inline __m256i load_halves(struct two_rows rows, size_t offset)
{
    return _mm256_loadu2_m128i((const __m128i *)(rows.lower + offset),
                               (const __m128i *)(rows.upper + offset));
}

/* Four columns as RGB0 bytes: the upper row's in the low half, the lower row's in the high. */
SPECIALISED __m256i filter_four(struct two_rows rows, const uint32_t *offsets,
                                const struct pair *weights, size_t pair_count,
                                struct rounding rounding)
{
    __m256i sums[4] = {rounding.half, rounding.half, rounding.half, rounding.half};
    /* One load holds two pairs of taps. */
    for (; pair_count >= 2; pair_count -= 2) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            __m256i pixels = load_halves(rows, offsets[i]);
            sums[i] = add_weighted(sums[i], tap_pairs(pixels, 0), broadcast_pair(weights + i));
            sums[i] = add_weighted(sums[i], tap_pairs(pixels, 6),
                                   broadcast_pair(weights + BLOCK_COLUMNS + i));
        }
        rows.upper += 4 * IMAGE_CHANNELS;
        rows.lower += 4 * IMAGE_CHANNELS;
        weights += 2 * BLOCK_COLUMNS;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        if (pair_count)
            sums[i] = add_weighted(sums[i], tap_pairs(load_halves(rows, offsets[i]), 0),
                                   broadcast_pair(weights + i));
        sums[i] = _mm256_srav_epi32(sums[i], rounding.shift);
    }
    return _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                               _mm256_packs_epi32(sums[2], sums[3]));
}

struct planes {
    __m256i red, green, blue;
};

/* Eight columns of a row pair, from two results of filter_four(). */
static inline struct planes pair_up(__m256i left, __m256i right)
{
    __m256i upper = _mm256_inserti128_si256(left, _mm256_castsi256_si128(right), 1);
    __m256i lower = _mm256_permute2x128_si256(left, right, 0x31);
    __m256i red_green = _mm256_blend_epi16(upper, _mm256_slli_epi32(lower, 16), 0xaa);
    return (struct planes){
        .red = _mm256_and_si256(red_green, _mm256_set1_epi16(0xff)),
        .green = _mm256_srli_epi16(red_green, 8),
        .blue = _mm256_blend_epi16(_mm256_srli_epi32(upper, 16), lower, 0xaa),
    };
}

static inline void store_interleaved(struct planes planes, struct pair *output)
{
    /* 3 and 8 are coprime, so one permutation of each plane serves all three output vectors. */
    __m256i r = _mm256_permutevar8x32_epi32(planes.red, _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
    __m256i g =
        _mm256_permutevar8x32_epi32(planes.green, _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
    __m256i b = _mm256_permutevar8x32_epi32(planes.blue, _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
    __m256i *vectors = (__m256i *)output;
    vectors[0] = _mm256_blend_epi32(_mm256_blend_epi32(r, g, 0x92), b, 0x24);
    vectors[1] = _mm256_blend_epi32(_mm256_blend_epi32(b, r, 0x92), g, 0x24);
    vectors[2] = _mm256_blend_epi32(_mm256_blend_epi32(g, b, 0x92), r, 0x24);
}

struct eight {
    __m256i left, right;
};

SPECIALISED struct eight filter_eight(const struct columns *columns, size_t pair_count,
                                      struct two_rows rows, struct rounding rounding, size_t block,
                                      size_t lane)
{
    const uint32_t *offsets = columns->blocks[block].offsets + lane;
    const struct pair *weights = columns->weights + block * pair_count * BLOCK_COLUMNS + lane;
    __m256i left = filter_four(rows, offsets, weights, pair_count, rounding);
    return (struct eight){left, filter_four(rows, offsets + 4, weights + 4, pair_count, rounding)};
}

SPECIALISED void store_eight(const struct columns *columns, struct eight eight, size_t column,
                             struct pair *output)
{
    struct planes planes = pair_up(eight.left, eight.right);
    if (columns->interleaved) {
        store_interleaved(planes, output + column * IMAGE_CHANNELS);
        return;
    }
    size_t plane = columns_plane_length(columns);
    *(__m256i *)(output + column) = planes.red;
    *(__m256i *)(output + plane + column) = planes.green;
    *(__m256i *)(output + 2 * plane + column) = planes.blue;
}

/* Each store lags its filtering by one step, which hides the latency of its shuffles. */
SPECIALISED void filter_rows(struct columns columns, size_t pair_count, struct two_rows rows,
                             struct pair *output)
{
    struct rounding rounding = rounding_for(columns.shift);
    struct eight second = {0};
    for (size_t block = 0; block < columns.block_count; block++) {
        struct eight first = filter_eight(&columns, pair_count, rows, rounding, block, 0);
        if (block > 0)
            store_eight(&columns, second, block * BLOCK_COLUMNS - LANES, output);
        second = filter_eight(&columns, pair_count, rows, rounding, block, LANES);
        store_eight(&columns, first, block * BLOCK_COLUMNS, output);
    }
    store_eight(&columns, second, columns_plane_length(&columns) - LANES, output);
}

static void horizontal(const struct columns *columns, const uint8_t *upper, const uint8_t *lower,
                       struct pair *output)
{
    struct two_rows rows = {upper, lower};
    if (columns->pair_count == 1)
        filter_rows(*columns, 1, rows, output);
    else if (columns->pair_count == 2)
        filter_rows(*columns, 2, rows, output);
    else
        filter_rows(*columns, columns->pair_count, rows, output);
}

struct weighted_row {
    const __m256i *values;
    __m256i weights;
};

static inline struct weighted_row weighted_row(const struct row_blend *blend, const struct run *run,
                                               size_t pair)
{
    return (struct weighted_row){(const __m256i *)(blend->rows[pair] + run->start),
                                 broadcast_pair(blend->weights + 2 * pair)};
}

SPECIALISED void add_row(__m256i *sums, struct weighted_row row, size_t at)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < VECTORS; i++)
        sums[i] = add_weighted(sums[i], row.values[at + i], row.weights);
}

static inline __m256i to_bytes(const __m256i *levels)
{
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                        _mm256_packs_epi32(levels[2], levels[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

static inline __m256 to_floats(__m256i levels, const struct affine *affine, size_t index)
{
    levels = _mm256_max_epi32(levels, _mm256_setzero_si256());
    levels = _mm256_min_epi32(levels, _mm256_set1_epi32(255));
    __m256 scaled =
        _mm256_mul_ps(_mm256_cvtepi32_ps(levels), _mm256_loadu_ps(affine->gain + index));
    return _mm256_add_ps(scaled, _mm256_loadu_ps(affine->bias + index));
}

/* Returns output vector `index` of a step. A step has dtype_size() output vectors. */
SPECIALISED __m256i convert(const __m256i *levels, enum dtype dtype, const struct affine *affine,
                            size_t phase, size_t index)
{
    if (dtype == DTYPE_UINT8)
        return to_bytes(levels);
    if (dtype == DTYPE_FLOAT32)
        return _mm256_castps_si256(to_floats(levels[index], affine, phase + index * LANES));
    __m256 low = to_floats(levels[2 * index], affine, phase + 2 * index * LANES);
    __m256 high = to_floats(levels[2 * index + 1], affine, phase + (2 * index + 1) * LANES);
    if (dtype == DTYPE_FLOAT16)
        return _mm256_setr_m128i(_mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT),
                                 _mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT));
    __m256i halves = _mm256_packus_epi32(round_to_bfloat16(low), round_to_bfloat16(high));
    return _mm256_permute4x64_epi64(halves, 0xd8);
}

SPECIALISED void store_step(uint8_t *output, const __m256i *vectors, size_t count,
                            bool bypass_cache)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        if (bypass_cache)
            _mm256_stream_si256((__m256i *)output + i, vectors[i]);
        else
            _mm256_storeu_si256((__m256i *)output + i, vectors[i]);
    }
}

/* Stores only `bytes_left` bytes, for the last step of a run. */
SPECIALISED void store_part(uint8_t *output, size_t bytes_left, const __m256i *vectors,
                            size_t count, bool bypass_cache)
{
    __m256i copy[VECTORS];
    store_step((uint8_t *)copy, vectors, count, false);
    if (bypass_cache)
        store_step(output, copy, bytes_left / sizeof(*copy), true);
    else
        memcpy(output, copy, bytes_left);
}

/* Writes the levels of the step that starts `done` values into the run. */
SPECIALISED void write_step(const __m256i *levels, enum dtype dtype, struct run run, size_t done,
                            size_t *phase, bool bypass_cache)
{
    size_t size = dtype_size(dtype);
    __m256i vectors[VECTORS];
#pragma GCC unroll 4
    for (size_t i = 0; i < size; i++)
        vectors[i] = convert(levels, dtype, run.affine, *phase, i);
    uint8_t *output = (uint8_t *)run.output + done * size;
    if (done + STEP_VALUES <= run.length)
        store_step(output, vectors, size, bypass_cache);
    else
        store_part(output, (run.length - done) * size, vectors, size, bypass_cache);
    *phase = *phase == 0 ? 2 : *phase - 1; /* advance by 32 values, modulo 3 */
}

SPECIALISED void write_run(struct row_blend blend, struct run run, enum dtype dtype)
{
    struct rounding rounding = rounding_for(blend.shift);
    /* Most rows blend two row pairs, so those stay in registers. */
    struct weighted_row first = weighted_row(&blend, &run, 0);
    struct weighted_row second = blend.pair_count > 1
                                     ? weighted_row(&blend, &run, 1)
                                     : (struct weighted_row){first.values, _mm256_setzero_si256()};
    size_t phase = 0;
    for (size_t done = 0; done < run.length; done += STEP_VALUES) {
        __m256i levels[] = {rounding.half, rounding.half, rounding.half, rounding.half};
        add_row(levels, first, done / LANES);
        add_row(levels, second, done / LANES);
        for (size_t pair = 2; pair < blend.pair_count; pair++)
            add_row(levels, weighted_row(&blend, &run, pair), done / LANES);
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTORS; i++)
            levels[i] = _mm256_srav_epi32(levels[i], rounding.shift);
        write_step(levels, dtype, run, done, &phase, blend.bypass_cache);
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

SPECIALISED void copy_run(struct row_copy row, struct run run, enum dtype dtype)
{
    __m256i channel = channel_order((char)run.start);
    size_t phase = 0;
    for (size_t done = 0; done < run.length; done += STEP_VALUES) {
        __m256i levels[VECTORS];
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTORS; i++) {
            size_t at = MIN(done + i * LANES, run.length); /* within the row's slack */
            levels[i] =
                row.interleaved
                    ? _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(row.pixels + at)))
                    : _mm256_shuffle_epi8(load_pixels(row.pixels + at * IMAGE_CHANNELS), channel);
        }
        write_step(levels, dtype, run, done, &phase, row.bypass_cache);
    }
}

void avx2_copy(const struct row_copy *row, const struct run *run)
{
    if (row->dtype == DTYPE_UINT8 && row->interleaved && !row->bypass_cache)
        memcpy(run->output, row->pixels, run->length);
    else if (row->dtype == DTYPE_UINT8)
        copy_run(*row, *run, DTYPE_UINT8);
    else if (row->dtype == DTYPE_FLOAT32)
        copy_run(*row, *run, DTYPE_FLOAT32);
    else if (row->dtype == DTYPE_FLOAT16)
        copy_run(*row, *run, DTYPE_FLOAT16);
    else
        copy_run(*row, *run, DTYPE_BFLOAT16);
}

static void fence(void)
{
    _mm_sfence();
}

const struct kernels avx2_kernels = {"avx2", horizontal, vertical, avx2_copy, fence};
