/* The x86 operations that the pixel kernels use, on NEON. */
#pragma once

#include <arm_neon.h>

typedef int16x8_t vector __attribute__((may_alias));

static inline vector neon_set1_epi8(int8_t value)
{
    return (vector)vdupq_n_s8(value);
}

static inline vector neon_set1_epi16(int16_t value)
{
    return vdupq_n_s16(value);
}

static inline vector neon_set1_epi32(int32_t value)
{
    return (vector)vdupq_n_s32(value);
}

/* Lanes are unsigned here, because signed ones may not wrap. */
static inline vector neon_add_epi8(vector a, vector b)
{
    return (vector)vaddq_u8((uint8x16_t)a, (uint8x16_t)b);
}

static inline vector neon_add_epi16(vector a, vector b)
{
    return (vector)vaddq_u16((uint16x8_t)a, (uint16x8_t)b);
}

static inline vector neon_add_epi32(vector a, vector b)
{
    return (vector)vaddq_u32((uint32x4_t)a, (uint32x4_t)b);
}

static inline vector neon_sub_epi16(vector a, vector b)
{
    return (vector)vsubq_u16((uint16x8_t)a, (uint16x8_t)b);
}

static inline vector neon_sub_epi32(vector a, vector b)
{
    return (vector)vsubq_u32((uint32x4_t)a, (uint32x4_t)b);
}

static inline vector neon_mullo_epi16(vector a, vector b)
{
    return (vector)vmulq_u16((uint16x8_t)a, (uint16x8_t)b);
}

/* Differs from x86 only if both factors are -32768. */
static inline vector neon_mulhrs_epi16(vector a, vector b)
{
    return vqrdmulhq_s16(a, b);
}

static inline vector neon_madd_epi16(vector a, vector b)
{
    return (vector)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

static inline vector neon_abs_epi16(vector a)
{
    return vabsq_s16(a);
}

static inline vector neon_max_epu16(vector a, vector b)
{
    return (vector)vmaxq_u16((uint16x8_t)a, (uint16x8_t)b);
}

static inline vector neon_slli_epi32(vector a, int count)
{
    return (vector)((uint32x4_t)a << count);
}

static inline vector neon_srli_epi16(vector a, int count)
{
    return (vector)((uint16x8_t)a >> count);
}

static inline vector neon_srai_epi16(vector a, int count)
{
    return a >> count;
}

static inline vector neon_srai_epi32(vector a, int count)
{
    return (vector)((int32x4_t)a >> count);
}

static inline vector neon_packs_epi16(vector a, vector b)
{
    return (vector)vqmovn_high_s16(vqmovn_s16(a), b);
}

static inline vector neon_packus_epi16(vector a, vector b)
{
    return (vector)vqmovun_high_s16(vqmovun_s16(a), b);
}

static inline vector neon_packs_epi32(vector a, vector b)
{
    return vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b);
}

static inline vector neon_unpacklo_epi16(vector a, vector b)
{
    return vzip1q_s16(a, b);
}

static inline vector neon_unpackhi_epi16(vector a, vector b)
{
    return vzip2q_s16(a, b);
}

static inline vector neon_unpacklo_epi32(vector a, vector b)
{
    return (vector)vzip1q_s32((int32x4_t)a, (int32x4_t)b);
}

static inline vector neon_unpackhi_epi32(vector a, vector b)
{
    return (vector)vzip2q_s32((int32x4_t)a, (int32x4_t)b);
}

/* Equals x86's for indexes up to 15. */
static inline vector neon_shuffle_epi8(vector a, vector order)
{
    return (vector)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)order);
}
