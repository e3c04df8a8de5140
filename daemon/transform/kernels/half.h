/* Portable conversions to and from 16-bit floats. They round to nearest, ties to even. */
#pragma once

#include <string.h>

#include "common/util.h"

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

/* Drops `count` low bits, rounding to nearest and ties to even. */
static inline uint32_t round_off(uint32_t bits, uint32_t count)
{
    return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

static inline uint16_t to_float16(float value)
{
    const uint32_t infinity = 0x7c00, exponent_gap = (127 - 15) << 23;
    uint32_t sign = (float_bits(value) >> 16) & 0x8000;
    float size = __builtin_fabsf(value);
    /* Floats from 0.5 up lie 2^-24 apart, as subnormal halves do, so the addition rounds. */
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (float_bits(size + 0.5F) - float_bits(0.5F)));
    uint32_t half = round_off(float_bits(size) - exponent_gap, 13);
    return (uint16_t)(sign | MIN(half, infinity));
}

static inline uint16_t to_bfloat16(float value)
{
    return (uint16_t)round_off(float_bits(value), 16);
}

static inline float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

static inline float from_float16(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, size = (uint32_t)(half & 0x7fff) << 13;
    if ((half & 0x7c00) == 0x7c00)
        return float_of_bits(sign | size | 0x7f800000);
    return float_of_bits(sign | size) * 0x1p112F;
}

static inline float from_bfloat16(uint16_t half)
{
    return float_of_bits((uint32_t)half << 16);
}
