/* Helpers shared by the AVX2 kernels. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

/* Always inlined, so that constant arguments select a specialised loop. */
#define SPECIALISED static inline __attribute__((always_inline))

#define LANES 8
#define VECTOR_BYTES 32

static inline __m256i load_vector(const void *from)
{
    return _mm256_loadu_si256(from);
}

static inline void store_vector(void *to, __m256i vector)
{
    _mm256_storeu_si256(to, vector);
}

/* Eight packed RGB pixels, four at the start of each half. */
static inline __m256i load_pixels(const uint8_t *pixels)
{
    return _mm256_loadu2_m128i((const __m128i *)(pixels + 12), (const __m128i *)pixels);
}

/* The shuffle that takes one channel of load_pixels() to 32-bit lanes. */
static inline __m256i channel_order(char channel)
{
    const int zeros = ~0xff;
    __m128i order = _mm_setr_epi32(zeros, zeros | 3, zeros | 6, zeros | 9);
    return _mm256_add_epi32(_mm256_broadcastsi128_si256(order), _mm256_set1_epi32(channel));
}

static inline __m256i round_to_bfloat16(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    bits = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff)));
    return _mm256_srli_epi32(bits, 16);
}
