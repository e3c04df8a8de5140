/* The pixel kernels for AVX2. */
#include <immintrin.h>

#define V(operation) _mm256_##operation
#define GROUP_BLOCKS 2

typedef __m256i vector;

#include "decode/baseline/vector.h"

INLINE vector load(const void *bytes)
{
    return _mm256_loadu_si256(bytes);
}

INLINE vector load_widened(const void *bytes)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128(bytes));
}

INLINE vector repeat(vector_part part)
{
    return _mm256_set_m128i((__m128i)part, (__m128i)part);
}

INLINE vector_part part_of(vector whole, int index)
{
    return (vector_part)(index == 0 ? _mm256_castsi256_si128(whole)
                                    : _mm256_extracti128_si256(whole, 1));
}

INLINE vector blend(vector a, vector b, vector mask)
{
    return _mm256_blendv_epi8(a, b, mask);
}

INLINE bool has_any_of(vector values, vector bits)
{
    return !_mm256_testz_si256(values, bits);
}

INLINE vector even_words(vector a, vector b)
{
    return (vector)_mm256_shuffle_ps((__m256)a, (__m256)b, _MM_SHUFFLE(2, 0, 2, 0));
}

INLINE vector odd_words(vector a, vector b)
{
    return (vector)_mm256_shuffle_ps((__m256)a, (__m256)b, _MM_SHUFFLE(3, 1, 3, 1));
}

#include "decode/baseline/colour.h"
#include "decode/baseline/inverse_dct.h"

const struct pixel_kernels avx2_pixel_kernels = {GROUP_BLOCKS, inverse_dct, grey, full_chroma,
                                                 half_chroma};
