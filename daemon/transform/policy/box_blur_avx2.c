#include <immintrin.h>

#include "transform/policy/box_blur_avx2.h"

/* A weight is split in two halves, so that 16-bit multiplications give the exact sum. */
#define HALF_BITS (BOX_WEIGHT_BITS / 2)

struct split_weights {
    __m256i high, low;
};

static inline struct split_weights split(uint32_t first, uint32_t second)
{
    uint32_t mask = (1 << HALF_BITS) - 1;
    return (struct split_weights){
        _mm256_set1_epi32((int)(first >> HALF_BITS | second >> HALF_BITS << 16)),
        _mm256_set1_epi32((int)((first & mask) | (second & mask) << 16)),
    };
}

static inline __m256i widen(const uint8_t *levels)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)levels));
}

static inline __m256i weigh(__m256i pairs, struct split_weights weights)
{
    __m256i low = _mm256_srli_epi32(_mm256_madd_epi16(pairs, weights.low), HALF_BITS);
    __m256i sum = _mm256_add_epi32(_mm256_madd_epi16(pairs, weights.high), low);
    return _mm256_srli_epi32(sum, HALF_BITS - 1);
}

void box_filter_avx2(const uint8_t *const *taps, const struct box *box, size_t count,
                     uint8_t *output)
{
    bool is_wide = box->is_wide;
    struct split_weights weights = split(box->inside_weight, box->end_weight);
    const uint8_t *before = taps[1], *middle = taps[2], *after = taps[3];
    const uint8_t *first = taps[!is_wide], *last = taps[3 + is_wide];
    for (size_t i = 0; i < count; i += sizeof(__m128i)) {
        __m256i inside = widen(middle + i);
        if (is_wide)
            inside =
                _mm256_add_epi16(inside, _mm256_add_epi16(widen(before + i), widen(after + i)));
        __m256i ends = _mm256_add_epi16(widen(first + i), widen(last + i));
        __m256i doubled = _mm256_packs_epi32(weigh(_mm256_unpacklo_epi16(inside, ends), weights),
                                             weigh(_mm256_unpackhi_epi16(inside, ends), weights));
        __m256i levels = _mm256_avg_epu16(doubled, _mm256_setzero_si256());
        _mm_storeu_si128(
            (__m128i *)(output + i),
            _mm_packus_epi16(_mm256_castsi256_si128(levels), _mm256_extracti128_si256(levels, 1)));
    }
}
