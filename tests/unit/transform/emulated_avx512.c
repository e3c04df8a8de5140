/* The AVX-512 kernels on SIMDe's portable intrinsics, so that CPUs without AVX-512 check them. */
#include <immintrin.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* What SIMDe 0.7 lacks. */
union halves {
    simde__m512i integers;
    simde__m512 floats;
    __m256i integer_half[2];
    __m256 float_half[2];
    uint8_t bytes[64];
};

static simde__m512i shift_right(simde__m512i values, simde__m512i counts)
{
    union halves result = {.integers = values}, by = {.integers = counts};
    for (size_t i = 0; i < 2; i++)
        result.integer_half[i] = _mm256_srav_epi32(result.integer_half[i], by.integer_half[i]);
    return result.integers;
}

static simde__m512 integers_to_floats(simde__m512i values)
{
    union halves result = {.integers = values};
    for (size_t i = 0; i < 2; i++)
        result.float_half[i] = _mm256_cvtepi32_ps(result.integer_half[i]);
    return result.floats;
}

static simde__m512i load_masked(uint64_t mask, const uint8_t *input)
{
    union halves result;
    for (size_t i = 0; i < 64; i++)
        result.bytes[i] = mask >> i & 1 ? input[i] : 0;
    return result.integers;
}

static void store_masked(uint8_t *output, uint64_t mask, simde__m512i values)
{
    for (size_t i = 0; i < 64; i++) {
        if (mask >> i & 1)
            output[i] = (union halves){.integers = values}.bytes[i];
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#undef _mm512_srav_epi32
#undef _mm512_cvtepi32_ps
#undef _mm512_mask_storeu_epi8
#undef _mm512_maskz_loadu_epi8
#undef _mm512_cvtps_ph
#define _mm512_srav_epi32 shift_right
#define _mm512_cvtepi32_ps integers_to_floats
#define _mm512_maskz_loadu_epi8 load_masked
#define _mm512_mask_storeu_epi8 store_masked
#define _mm512_cvtps_ph(values, mode)                                                          \
    _mm256_setr_m128i(_mm256_cvtps_ph((union halves){.floats = (values)}.float_half[0], mode), \
                      _mm256_cvtps_ph((union halves){.floats = (values)}.float_half[1], mode))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define avx512_kernels emulated_avx512_kernels
#include "transform/kernels/avx512.c" /* NOLINT(bugprone-suspicious-include) */
