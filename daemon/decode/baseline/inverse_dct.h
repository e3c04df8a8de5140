/*
 * The inverse DCT, written with vector.h: libjpeg's "islow", the Loeffler-Ligtenberg-Moschytz
 * factorisation in 13-bit fixed point. Sums wrap and saturate exactly where those of
 * libjpeg-turbo's x86 code do, so that the results agree even for out-of-range coefficients.
 */
#pragma once

#include <string.h>

#include "decode/baseline/kernels.h"

#define FIXED_BITS 13
#define FIRST_PASS_BITS 2 /* fraction bits kept between the passes */

enum {
    FIX_0_298 = 2446,
    FIX_0_390 = 3196,
    FIX_0_541 = 4433,
    FIX_0_765 = 6270,
    FIX_0_899 = 7373,
    FIX_1_175 = 9633,
    FIX_1_501 = 12299,
    FIX_1_847 = 15137,
    FIX_1_961 = 16069,
    FIX_2_053 = 16819,
    FIX_2_562 = 20995,
    FIX_3_072 = 25172,
};

/* Inputs 0 and 4, 2 and 6, 7 and 1, 3 and 5 of four transforms in each 128 bits. */
struct dct_input {
    vector pairs[4];
};

/* Outputs 0 and 1 of the four transforms, then 2 and 3, and so on. */
struct dct_output {
    vector twos[4];
};

INLINE vector add(vector a, vector b)
{
    return V(add_epi32)(a, b);
}

INLINE vector subtract(vector a, vector b)
{
    return V(sub_epi32)(a, b);
}

INLINE vector descale(vector first, vector second, int shift)
{
    return V(packs_epi32)(V(srai_epi32)(first, shift), V(srai_epi32)(second, shift));
}

INLINE struct dct_output transform(struct dct_input input, int shift)
{
    vector in04 = input.pairs[0], in26 = input.pairs[1], in71 = input.pairs[2];
    vector in35 = input.pairs[3];

    vector half = V(set1_epi32)(1 << (shift - 1)), in0 = V(slli_epi32)(in04, 16);
    vector sum = add(weigh(V(add_epi16)(in0, in04), 0, 1 << FIXED_BITS), half);
    vector difference = add(weigh(V(sub_epi16)(in0, in04), 0, 1 << FIXED_BITS), half);
    vector outer = weigh(in26, FIX_0_541 + FIX_0_765, FIX_0_541);
    vector inner = weigh(in26, FIX_0_541, FIX_0_541 - FIX_1_847);
    vector even0 = add(sum, outer), even3 = subtract(sum, outer);
    vector even1 = add(difference, inner), even2 = subtract(difference, inner);

    vector sums = V(add_epi16)(in71, in35);
    vector z3 = weigh(sums, FIX_1_175 - FIX_1_961, FIX_1_175);
    vector z4 = weigh(sums, FIX_1_175, FIX_1_175 - FIX_0_390);
    vector odd0 = add(weigh(in71, -FIX_0_899, FIX_1_501 - FIX_0_899), z4);
    vector odd1 = add(weigh(in35, FIX_3_072 - FIX_2_562, -FIX_2_562), z3);
    vector odd2 = add(weigh(in35, -FIX_2_562, FIX_2_053 - FIX_2_562), z4);
    vector odd3 = add(weigh(in71, FIX_0_298 - FIX_0_899, -FIX_0_899), z3);

    return (struct dct_output){{
        descale(add(even0, odd0), add(even1, odd1), shift),
        descale(add(even2, odd2), add(even3, odd3), shift),
        descale(subtract(even3, odd3), subtract(even2, odd2), shift),
        descale(subtract(even1, odd1), subtract(even0, odd0), shift),
    }};
}

/*
 * For a block that is zero below its top row, libjpeg-turbo's first pass is a shift, which drops
 * the top two bits where the full pass would saturate. Drop the same bits to match it.
 */
static __attribute__((cold, noinline)) void drop_overflow(const int16_t *group, vector top_rows[2])
{
    const size_t vector_values = sizeof(vector) / sizeof(int16_t);
    int16_t values[2][sizeof(vector) / sizeof(int16_t)];
    memcpy(values, top_rows, sizeof(values));
    for (size_t block = 0; block < GROUP_BLOCKS; block++) {
        bool has_lower_rows = false;
        for (size_t i = 0; i < BLOCK_VALUES; i++) {
            size_t place = i / BLOCK_SIDE * vector_values + block * BLOCK_SIDE + i % BLOCK_SIDE;
            has_lower_rows |= group[place] && (i / BLOCK_SIDE % 4 != 0 || i % 2 != 0);
        }
        for (size_t i = 0; i < 2 * BLOCK_SIDE && !has_lower_rows; i += 2) {
            int16_t *value = &values[i / BLOCK_SIDE][block * BLOCK_SIDE + i % BLOCK_SIDE];
            *value = (int16_t)((int16_t)(*value * (1 << FIRST_PASS_BITS)) >> FIRST_PASS_BITS);
        }
    }
    memcpy(top_rows, values, sizeof(values));
}

INLINE vector dequantise(const int16_t *group, const int16_t *quantisers, size_t index)
{
    return V(mullo_epi16)(((const vector *)group)[index], ((const vector *)quantisers)[index]);
}

INLINE struct dct_output transform_columns(const int16_t *group, const int16_t *quantisers,
                                           size_t half, vector top_row)
{
    struct dct_input input = {{top_row, dequantise(group, quantisers, 4 * half + 1),
                               dequantise(group, quantisers, 4 * half + 2),
                               dequantise(group, quantisers, 4 * half + 3)}};
    return transform(input, FIXED_BITS - FIRST_PASS_BITS);
}

/* Takes four rows from the outputs of the two halves of the columns, and writes their samples. */
INLINE void transform_rows(const vector *left, const vector *right, uint8_t *samples, size_t stride,
                           const int32_t *offsets)
{
    struct dct_input input = {{even_words(left[0], left[1]), odd_words(left[0], left[1]),
                               even_words(right[0], right[1]), odd_words(right[0], right[1])}};
    struct dct_output output = transform(input, FIXED_BITS + FIRST_PASS_BITS + 3);

    vector by_row = repeat((vector_part){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
    vector centre = V(set1_epi8)(INT8_MIN);
    vector first = V(add_epi8)(V(packs_epi16)(output.twos[0], output.twos[1]), centre);
    vector second = V(add_epi8)(V(packs_epi16)(output.twos[2], output.twos[3]), centre);
    first = V(shuffle_epi8)(first, by_row);
    second = V(shuffle_epi8)(second, by_row);
    vector row_pairs[] = {V(unpacklo_epi32)(first, second), V(unpackhi_epi32)(first, second)};
#pragma GCC unroll 4
    for (int block = 0; block < GROUP_BLOCKS; block++) {
        uint8_t *target = samples + offsets[block];
#pragma GCC unroll 2
        for (size_t pair = 0; pair < 2; pair++)
            store_halves(target + 2 * pair * stride, target + (2 * pair + 1) * stride,
                         part_of(row_pairs[pair], block));
    }
}

static void inverse_dct(int16_t *coefficients, const int16_t *quantisers, size_t first, size_t end,
                        const struct block_targets *targets)
{
    uint8_t *samples = targets->samples;
    size_t stride = targets->stride;
    for (size_t block = first; block < end; block += GROUP_BLOCKS) {
        int16_t *group = coefficients + block * BLOCK_VALUES;
        const int16_t *factors = quantisers + block % QUANTISER_BLOCKS * BLOCK_VALUES;
        vector top_left = dequantise(group, factors, 0), top_right = dequantise(group, factors, 4);
        vector largest = V(max_epu16)(V(abs_epi16)(top_left), V(abs_epi16)(top_right));
        if (__builtin_expect(has_any_of(largest, V(set1_epi32)(0xe000)), 0)) {
            vector top_rows[] = {top_left, top_right};
            drop_overflow(group, top_rows);
            top_left = top_rows[0];
            top_right = top_rows[1];
        }
        struct dct_output left = transform_columns(group, factors, 0, top_left);
        struct dct_output right = transform_columns(group, factors, 1, top_right);
#pragma GCC unroll 8
        for (size_t i = 0; i < BLOCK_SIDE; i++)
            ((vector *)group)[i] = V(set1_epi32)(0);
        transform_rows(left.twos, right.twos, samples, stride, targets->offsets + block);
        transform_rows(left.twos + 2, right.twos + 2, samples + 4 * stride, stride,
                       targets->offsets + block);
    }
}
