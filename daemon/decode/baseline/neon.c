/* The pixel kernels for NEON. */
#define V(operation) neon_##operation
#define GROUP_BLOCKS 1

#include "decode/baseline/neon_operations.h"
#include "decode/baseline/vector.h"

INLINE vector load(const void *bytes)
{
    return (vector)vld1q_u8(bytes);
}

INLINE vector load_widened(const void *bytes)
{
    return (vector)vmovl_u8(vld1_u8(bytes));
}

INLINE vector repeat(vector_part part)
{
    return (vector)part;
}

INLINE vector_part part_of(vector whole, int index)
{
    return (vector_part)whole;
}

INLINE vector blend(vector a, vector b, vector mask)
{
    return vbslq_s16((uint16x8_t)mask, b, a);
}

INLINE bool has_any_of(vector values, vector bits)
{
    return vmaxvq_u32((uint32x4_t)(values & bits)) != 0;
}

INLINE vector even_words(vector a, vector b)
{
    return (vector)vuzp1q_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE vector odd_words(vector a, vector b)
{
    return (vector)vuzp2q_s32((int32x4_t)a, (int32x4_t)b);
}

#include "decode/baseline/colour.h"
#include "decode/baseline/inverse_dct.h"

const struct pixel_kernels neon_pixel_kernels = {GROUP_BLOCKS, inverse_dct, grey, full_chroma,
                                                 half_chroma};
