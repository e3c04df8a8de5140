/*
 * Works on groups of 8 pixels: pixel k in the low half of a register, and k + 4 in the high half. A
 * partial last group overlaps the group before it.
 */
#include <immintrin.h>
#include <stdbool.h>

#include "common/util.h"
#include "transform/warp/kernels.h"

#define GROUP 8
#define INLINE static inline __attribute__((always_inline))

/* For two pixels: pairs of weights, repeated for each channel. Bilinear has only the first. */
struct pair_weights {
    __m256i across[2], down[2];
};

/* Widens pixels `tap` and `tap + 1` into a pair of levels for each channel. */
INLINE __m256i pair_up(__m256i pixels, char tap)
{
    char at = (char)(tap * IMAGE_CHANNELS);
    __m128i first =
        _mm_setr_epi8(0, -99, 3, -99, 1, -99, 4, -99, 2, -99, 5, -99, -99, -99, -99, -99);
    return _mm256_shuffle_epi8(pixels,
                               _mm256_broadcastsi128_si256(_mm_add_epi8(first, _mm_set1_epi8(at))));
}

INLINE __m256i row_sums(const uint8_t *low, const uint8_t *high, const struct pair_weights *weights,
                        bool cubic)
{
    __m256i pixels = _mm256_loadu2_m128i((const __m128i *)high, (const __m128i *)low);
    __m256i sums = _mm256_madd_epi16(pair_up(pixels, 0), weights->across[0]);
    if (cubic)
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pair_up(pixels, 2), weights->across[1]));
    return sums;
}

INLINE __m256i two_rows(const uint8_t *low, const uint8_t *high, size_t stride,
                        const struct pair_weights *weights, bool cubic)
{
    __m256i upper = row_sums(low, high, weights, cubic);
    __m256i lower = row_sums(low + stride, high + stride, weights, cubic);
    return _mm256_blend_epi16(_mm256_srli_epi32(upper, ROW_SUM_SHIFT),
                              _mm256_slli_epi32(lower, 16 - ROW_SUM_SHIFT), 0xaa);
}

INLINE __m256i two_pixels(const uint8_t *low, const uint8_t *high, size_t stride,
                          const struct pair_weights *weights, bool cubic)
{
    __m256i sums = _mm256_madd_epi16(two_rows(low, high, stride, weights, cubic), weights->down[0]);
    if (cubic) {
        __m256i rows = two_rows(low + 2 * stride, high + 2 * stride, stride, weights, cubic);
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(rows, weights->down[1]));
    }
    return _mm256_srai_epi32(sums, 2 * WEIGHT_BITS - ROW_SUM_SHIFT);
}

/*
 * `first` and `second` hold, in each half, the pairs across and down of two neighbouring pixels.
 * Gives those pixels' levels in 16 bits.
 */
INLINE __m256i four_pixels(const uint8_t *const *corners, size_t stride, __m256i first,
                           __m256i second, bool cubic)
{
    struct pair_weights left = {
        {_mm256_shuffle_epi32(first, 0x00), _mm256_shuffle_epi32(second, 0x00)},
        {_mm256_shuffle_epi32(first, 0x55), _mm256_shuffle_epi32(second, 0x55)},
    };
    __m256i levels = two_pixels(corners[0], corners[4], stride, &left, cubic);
    struct pair_weights right = {
        {_mm256_shuffle_epi32(first, 0xaa), _mm256_shuffle_epi32(second, 0xaa)},
        {_mm256_shuffle_epi32(first, 0xff), _mm256_shuffle_epi32(second, 0xff)},
    };
    return _mm256_packs_epi32(levels, two_pixels(corners[1], corners[5], stride, &right, cubic));
}

INLINE void store_group(uint8_t *output, __m256i padded)
{
    __m128i squeeze = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    __m256i packed = _mm256_shuffle_epi8(padded, _mm256_broadcastsi128_si256(squeeze));
    packed = _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
    _mm_storeu_si128((__m128i *)output, _mm256_castsi256_si128(packed));
    _mm_storel_epi64((__m128i *)(output + 16), _mm256_extracti128_si256(packed, 1));
}

/* The fractional parts of a group's positions, which are their low 32 bits. */
INLINE __m256i fractions(uint64_t place, uint64_t step)
{
    __m256i steps = _mm256_mullo_epi32(_mm256_set1_epi32((int32_t)step),
                                       _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    return _mm256_add_epi32(_mm256_set1_epi32((int32_t)place), steps);
}

INLINE void interpolate_group(struct walk walk, uint8_t *output, bool cubic)
{
    __m256i phase = _mm256_blend_epi16(
        _mm256_srli_epi32(fractions(walk.x, walk.step_x), 32 - WEIGHT_BITS),
        _mm256_srli_epi32(fractions(walk.y, walk.step_y), 16 - WEIGHT_BITS), 0xaa);
    __m256i rest = _mm256_sub_epi16(_mm256_set1_epi16(WEIGHT_ONE), phase);
    __m256i taps[4] = {rest, phase, rest, phase};
    if (cubic) {
        __m256i doubled = _mm256_add_epi16(phase, phase);
        __m256i lobes = _mm256_mulhrs_epi16(doubled, rest);
        __m256i after = _mm256_mulhrs_epi16(doubled, lobes);
        taps[0] = _mm256_sub_epi16(after, lobes);
        taps[1] = _mm256_sub_epi16(rest, taps[0]);
        taps[2] = _mm256_add_epi16(phase, after);
        taps[3] = _mm256_sub_epi16(_mm256_setzero_si256(), after);
    }

    const uint8_t *corners[GROUP];
#pragma GCC unroll 8
    for (size_t i = 0; i < GROUP; i++, walk_advance(&walk, 1))
        corners[i] = walk_pixel(&walk);

    __m256i front = four_pixels(corners, walk.stride, _mm256_unpacklo_epi16(taps[0], taps[1]),
                                _mm256_unpacklo_epi16(taps[2], taps[3]), cubic);
    __m256i back = four_pixels(corners + 2, walk.stride, _mm256_unpackhi_epi16(taps[0], taps[1]),
                               _mm256_unpackhi_epi16(taps[2], taps[3]), cubic);
    store_group(output, _mm256_packus_epi16(front, back));
}

INLINE void interpolate(struct walk walk, uint32_t count, uint8_t *output, bool cubic)
{
    for (size_t done = 0; done < count; done += GROUP) {
        size_t first = MIN(done, count - GROUP);
        struct walk group = walk;
        walk_advance(&group, first);
        interpolate_group(group, output + first * IMAGE_CHANNELS, cubic);
    }
}

static void bilinear(struct walk walk, uint32_t count, uint8_t *output)
{
    if (count < GROUP)
        scalar_warp_kernels.bilinear(walk, count, output);
    else
        interpolate(walk, count, output, false);
}

static void bicubic(struct walk walk, uint32_t count, uint8_t *output)
{
    if (count < GROUP) {
        scalar_warp_kernels.bicubic(walk, count, output);
        return;
    }
    /* To the first tap. */
    walk.x -= WALK_ONE;
    walk.y -= WALK_ONE;
    interpolate(walk, count, output, true);
}

/* `near` holds taps 0 and 1 of 16 values, byte by byte, and `far` taps 2 and 3. */
INLINE __m256i weigh(__m256i near, __m256i far, __m256i near_weights, __m256i far_weights)
{
    __m256i zero = _mm256_setzero_si256();
    __m256i low =
        _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpacklo_epi8(near, zero), near_weights),
                         _mm256_madd_epi16(_mm256_unpacklo_epi8(far, zero), far_weights));
    __m256i high =
        _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpackhi_epi8(near, zero), near_weights),
                         _mm256_madd_epi16(_mm256_unpackhi_epi8(far, zero), far_weights));
    return _mm256_packs_epi32(_mm256_srai_epi32(low, WEIGHT_BITS),
                              _mm256_srai_epi32(high, WEIGHT_BITS));
}

INLINE __m256i repeat_pair(const int16_t *pair)
{
    return _mm256_unpacklo_epi16(_mm256_set1_epi16(pair[0]), _mm256_set1_epi16(pair[1]));
}

static void shift(const uint8_t *first_tap, size_t spacing, struct tap_weights weights,
                  size_t count, uint8_t *output)
{
    if (count < sizeof(__m256i)) {
        scalar_warp_kernels.shift(first_tap, spacing, weights, count, output);
        return;
    }
    __m256i near = repeat_pair(weights.of), far = repeat_pair(weights.of + 2);
    for (size_t done = 0; done < count; done += sizeof(__m256i)) {
        size_t at = MIN(done, count - sizeof(__m256i));
        __m256i taps[4];
#pragma GCC unroll 4
        for (size_t tap = 0; tap < ARRAY_SIZE(taps); tap++)
            taps[tap] = _mm256_loadu_si256((const __m256i *)(first_tap + at + tap * spacing));
        __m256i low = weigh(_mm256_unpacklo_epi8(taps[0], taps[1]),
                            _mm256_unpacklo_epi8(taps[2], taps[3]), near, far);
        __m256i high = weigh(_mm256_unpackhi_epi8(taps[0], taps[1]),
                             _mm256_unpackhi_epi8(taps[2], taps[3]), near, far);
        _mm256_storeu_si256((__m256i *)(output + at), _mm256_packus_epi16(low, high));
    }
}

const struct warp_kernels avx2_warp_kernels = {bilinear, bicubic, shift};
