/* The pixel kernels for AVX-512 F and BW. */
#include <immintrin.h>

#define V(operation) _mm512_##operation
#define GROUP_BLOCKS 4

typedef __m512i vector;

#include "decode/baseline/vector.h"

INLINE vector load(const void *bytes)
{
    return _mm512_loadu_si512(bytes);
}

INLINE vector load_widened(const void *bytes)
{
    return _mm512_cvtepu8_epi16(_mm256_loadu_si256(bytes));
}

INLINE vector repeat(vector_part part)
{
    return _mm512_broadcast_i32x4((__m128i)part);
}

INLINE vector_part part_of(vector whole, int index)
{
    return (vector_part)(index == 0   ? _mm512_castsi512_si128(whole)
                         : index == 1 ? _mm512_extracti32x4_epi32(whole, 1)
                         : index == 2 ? _mm512_extracti32x4_epi32(whole, 2)
                                      : _mm512_extracti32x4_epi32(whole, 3));
}

INLINE vector blend(vector a, vector b, vector mask)
{
    return _mm512_ternarylogic_epi32(mask, b, a, 0xca);
}

INLINE bool has_any_of(vector values, vector bits)
{
    return _mm512_test_epi32_mask(values, bits) != 0;
}

INLINE vector even_words(vector a, vector b)
{
    return _mm512_permutex2var_epi32(
        a, _mm512_set_epi32(30, 28, 14, 12, 26, 24, 10, 8, 22, 20, 6, 4, 18, 16, 2, 0), b);
}

INLINE vector odd_words(vector a, vector b)
{
    return _mm512_permutex2var_epi32(
        a, _mm512_set_epi32(31, 29, 15, 13, 27, 25, 11, 9, 23, 21, 7, 5, 19, 17, 3, 1), b);
}

#include "decode/baseline/colour.h"
#include "decode/baseline/inverse_dct.h"

const struct pixel_kernels avx512_pixel_kernels = {GROUP_BLOCKS, inverse_dct, grey, full_chroma,
                                                   half_chroma};
