/* The instruction sets that kernels are built for. Every level gives the same output bytes. */
#pragma once

#include "common/error.h"

enum simd_level {
    SIMD_SCALAR,
    SIMD_AVX2,   /* with BMI1, BMI2, F16C and MOVBE */
    SIMD_AVX512, /* F, BW, VBMI and VNNI */
    SIMD_LEVELS,
};

enum simd_level simd_supported(void);

/*
 * The best level that the CPU has, up to `limit` ("scalar", "avx2", "avx512" or NULL for no limit).
 * Fails with -EINVAL on another name.
 */
int simd_choose(const char *limit, enum simd_level *level, struct error *error);
