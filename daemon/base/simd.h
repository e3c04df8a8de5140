/* The instruction sets that kernels are built for. Every level gives the same output bytes. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

/* By vector width, so that one limit has a meaning on every CPU of a mixed cluster. */
enum simd_level {
    SIMD_SCALAR,
    SIMD_NEON,   /* of 64-bit Arm */
    SIMD_AVX2,   /* with BMI1, BMI2, F16C and MOVBE */
    SIMD_AVX512, /* F, BW, VBMI and VNNI */
    SIMD_LEVELS,
};

/* The CPU's best level. */
enum simd_level simd_supported(void);

bool simd_has(enum simd_level level);

/*
 * The best level that the CPU has, up to `limit`: "scalar", "neon", "avx2", "avx512", or NULL for
 * no limit. Fails with -EINVAL on another name.
 */
int simd_choose(const char *limit, enum simd_level *level, struct error *error);
