/*
 * The pass kernels for NEON. They share no text with x86's, which are built around a multiply-add
 * of pairs and moves between 128-bit lanes. NEON has neither, but multiplies by a lane, narrows
 * with saturation and deinterleaves as it loads. All stores are ordinary ones.
 */
#include <arm_neon.h>
#include <string.h>

#include "common/util.h"
#include "transform/kernels/kernels.h"

/* Always inlined, so that constant arguments select a specialised loop. */
#define SPECIALISED static inline __attribute__((always_inline))

#define LANES 4
#define VECTORS 4 /* of sums, which narrow to one vector of bytes */
#define STEP_VALUES ((size_t)VECTORS * LANES)

#define ZERO 0xff /* the index that makes a table lookup give 0 */

/* Rounds, shifts, and clamps to a byte. */
static inline uint8x16_t to_levels(const int32x4_t sums[VECTORS], uint32_t shift)
{
    int32x4_t right = vdupq_n_s32(-(int32_t)shift);
    uint16x8_t low =
        vqmovun_high_s32(vqmovun_s32(vrshlq_s32(sums[0], right)), vrshlq_s32(sums[1], right));
    uint16x8_t high =
        vqmovun_high_s32(vqmovun_s32(vrshlq_s32(sums[2], right)), vrshlq_s32(sums[3], right));
    return vqmovn_high_u16(vqmovn_u16(low), high);
}

/* Two pixels as 16-bit values: R, G, B, 0, and the same for the next. */
static inline int16x8_t load_taps(const uint8_t *pixels)
{
    const uint8x16_t widen = {0, ZERO, 1, ZERO, 2, ZERO, ZERO, ZERO,
                              3, ZERO, 4, ZERO, 5, ZERO, ZERO, ZERO};
    return (int16x8_t)vqtbl1q_u8(vld1q_u8(pixels), widen);
}

/* Adds a pair of taps to each of four columns. `weights` has the four pairs of weights. */
SPECIALISED void add_taps(int32x4_t sums[VECTORS], const uint8_t *row, const uint32_t *offsets,
                          int16x8_t weights)
{
/* A macro, because a lane's number must be a constant. */
#define ADD_COLUMN(i)                                                             \
    do {                                                                          \
        int16x8_t taps = load_taps(row + offsets[i]);                             \
        sums[i] = vmlal_laneq_s16(sums[i], vget_low_s16(taps), weights, 2 * (i)); \
        sums[i] = vmlal_high_laneq_s16(sums[i], taps, weights, 2 * (i) + 1);      \
    } while (0)
    ADD_COLUMN(0);
    ADD_COLUMN(1);
    ADD_COLUMN(2);
    ADD_COLUMN(3);
#undef ADD_COLUMN
}

/* Four columns as RGB0 bytes: those of the upper row, and those of the lower. */
SPECIALISED uint8x16x2_t filter_four(const uint8_t *upper, const uint8_t *lower,
                                     const uint32_t *offsets, const struct pair *weights,
                                     size_t pair_count, uint32_t shift)
{
    int32x4_t above[VECTORS] = {0}, below[VECTORS] = {0};
#pragma GCC unroll 2
    for (size_t pair = 0; pair < pair_count; pair++) {
        int16x8_t four = vld1q_s16((const int16_t *)(weights + pair * BLOCK_COLUMNS));
        add_taps(above, upper + pair * 2 * IMAGE_CHANNELS, offsets, four);
        add_taps(below, lower + pair * 2 * IMAGE_CHANNELS, offsets, four);
    }
    return (uint8x16x2_t){{to_levels(above, shift), to_levels(below, shift)}};
}

/* The lookup that makes four pairs, from bytes a to d of the upper row and of the lower. */
#define PAIR(at) (at), ZERO, 16 + (at), ZERO
#define PAIRS(a, b, c, d) {PAIR(a), PAIR(b), PAIR(c), PAIR(d)}

static const uint8x16_t planar_orders[] = {PAIRS(0, 4, 8, 12), PAIRS(1, 5, 9, 13),
                                           PAIRS(2, 6, 10, 14)};
static const uint8x16_t interleaved_orders[] = {PAIRS(0, 1, 2, 4), PAIRS(5, 6, 8, 9),
                                                PAIRS(10, 12, 13, 14)};

SPECIALISED void filter_rows(struct columns columns, size_t pair_count, const uint8_t *upper,
                             const uint8_t *lower, struct pair *output)
{
    uint8x16_t orders[IMAGE_CHANNELS];
    memcpy(orders, columns.interleaved ? interleaved_orders : planar_orders, sizeof(orders));
    size_t column_step = columns.interleaved ? IMAGE_CHANNELS : 1;
    size_t vector_step = columns.interleaved ? LANES : columns_plane_length(&columns);
    for (size_t block = 0; block < columns.block_count; block++) {
        const struct pair *weights = columns.weights + block * pair_count * BLOCK_COLUMNS;
        for (size_t i = 0; i < BLOCK_COLUMNS; i += LANES, output += LANES * column_step) {
            const uint32_t *offsets = columns.blocks[block].offsets + i;
            uint8x16x2_t rows =
                filter_four(upper, lower, offsets, weights + i, pair_count, columns.shift);
#pragma GCC unroll 3
            for (size_t k = 0; k < IMAGE_CHANNELS; k++)
                vst1q_u8((uint8_t *)(output + k * vector_step), vqtbl2q_u8(rows, orders[k]));
        }
    }
}

static void horizontal(const struct columns *columns, const uint8_t *upper, const uint8_t *lower,
                       struct pair *output)
{
    if (columns->pair_count == 1)
        filter_rows(*columns, 1, upper, lower, output);
    else if (columns->pair_count == 2)
        filter_rows(*columns, 2, upper, lower, output);
    else
        filter_rows(*columns, columns->pair_count, upper, lower, output);
}

/* Levels 4 * `index` and on of a step that starts `phase` values into the affine's period. */
SPECIALISED float32x4_t to_floats(uint8x16_t levels, const struct affine *affine, size_t phase,
                                  size_t index)
{
    uint16x8_t half = index < 2 ? vmovl_u8(vget_low_u8(levels)) : vmovl_high_u8(levels);
    uint32x4_t quarter = index % 2 == 0 ? vmovl_u16(vget_low_u16(half)) : vmovl_high_u16(half);
    size_t at = phase + index * LANES;
    return vcvtq_f32_u32(quarter) * vld1q_f32(affine->gain + at) + vld1q_f32(affine->bias + at);
}

static inline uint16x4_t round_to_bfloat16(float32x4_t values)
{
    uint32x4_t bits = (uint32x4_t)values;
    return vaddhn_u32(bits, (bits >> 16 & 1) + 0x7fff);
}

/* Returns output vector `index` of a step. A step has dtype_size() output vectors. */
SPECIALISED uint8x16_t convert(uint8x16_t levels, enum dtype dtype, const struct affine *affine,
                               size_t phase, size_t index)
{
    if (dtype == DTYPE_UINT8)
        return levels;
    if (dtype == DTYPE_FLOAT32)
        return (uint8x16_t)to_floats(levels, affine, phase, index);
    float32x4_t low = to_floats(levels, affine, phase, 2 * index);
    float32x4_t high = to_floats(levels, affine, phase, 2 * index + 1);
    if (dtype == DTYPE_FLOAT16)
        return (uint8x16_t)vcvt_high_f16_f32(vcvt_f16_f32(low), high);
    return (uint8x16_t)vcombine_u16(round_to_bfloat16(low), round_to_bfloat16(high));
}

/* Writes the levels of the step that starts `done` values into the run. */
SPECIALISED void write_step(uint8x16_t levels, enum dtype dtype, struct run run, size_t done,
                            size_t *phase)
{
    size_t size = dtype_size(dtype);
    uint8_t *output = (uint8_t *)run.output + done * size, last[STEP_VALUES * sizeof(float)];
    bool is_whole = done + STEP_VALUES <= run.length;
#pragma GCC unroll 4
    for (size_t i = 0; i < size; i++)
        vst1q_u8((is_whole ? output : last) + i * sizeof(levels),
                 convert(levels, dtype, run.affine, *phase, i));
    if (!is_whole)
        memcpy(output, last, (run.length - done) * size);
    *phase = *phase == 2 ? 0 : *phase + 1; /* advance by 16 values, modulo 3 */
}

/* Adds eight pairs, each times the two weights, to two vectors of sums. */
static inline void add_pairs(int32x4_t sums[2], const struct pair *pairs, const int16_t *weights)
{
    int32_t bits;
    memcpy(&bits, weights, sizeof(bits));
    int16x4_t both = (int16x4_t)vdup_n_s32(bits);
    int16x8x2_t rows = vld2q_s16((const int16_t *)pairs);
    sums[0] = vmlal_lane_s16(sums[0], vget_low_s16(rows.val[0]), both, 0);
    sums[0] = vmlal_lane_s16(sums[0], vget_low_s16(rows.val[1]), both, 1);
    sums[1] = vmlal_high_lane_s16(sums[1], rows.val[0], both, 0);
    sums[1] = vmlal_high_lane_s16(sums[1], rows.val[1], both, 1);
}

SPECIALISED void write_run(struct row_blend blend, struct run run, enum dtype dtype)
{
    size_t phase = 0;
    for (size_t done = 0; done < run.length; done += STEP_VALUES) {
        int32x4_t sums[VECTORS] = {0};
        for (size_t pair = 0; pair < blend.pair_count; pair++) {
            const struct pair *pairs = blend.rows[pair] + run.start + done;
            add_pairs(sums, pairs, blend.weights + 2 * pair);
            add_pairs(sums + 2, pairs + STEP_VALUES / 2, blend.weights + 2 * pair);
        }
        write_step(to_levels(sums, blend.shift), dtype, run, done, &phase);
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

/* The last step's load ends within the row's slack. */
SPECIALISED void copy_run(struct row_copy row, struct run run, enum dtype dtype)
{
    size_t phase = 0;
    for (size_t done = 0; done < run.length; done += STEP_VALUES) {
        uint8x16_t levels = row.interleaved
                                ? vld1q_u8(row.pixels + done)
                                : vld3q_u8(row.pixels + done * IMAGE_CHANNELS + run.start).val[0];
        write_step(levels, dtype, run, done, &phase);
    }
}

static void copy(const struct row_copy *row, const struct run *run)
{
    if (row->dtype == DTYPE_UINT8 && row->interleaved)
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
    /* No store bypasses the cache. */
}

const struct kernels neon_kernels = {"neon", horizontal, vertical, copy, fence};
