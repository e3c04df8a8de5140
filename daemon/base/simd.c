#include "base/simd.h"

#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>

/* Not every compiler's __builtin_cpu_supports() knows these. */
static bool has_f16c_and_movbe(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C) && (ecx & bit_MOVBE);
}

enum simd_level simd_supported(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2") || !has_f16c_and_movbe())
        return SIMD_SCALAR;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vnni");
    return avx512 ? SIMD_AVX512 : SIMD_AVX2;
}
#elif defined(__AARCH64EL__)
enum simd_level simd_supported(void)
{
    return SIMD_NEON;
}
#else
enum simd_level simd_supported(void)
{
    return SIMD_SCALAR;
}
#endif

bool simd_has(enum simd_level level)
{
    /* x86's levels rank above NEON, but do not include it. */
    return level == SIMD_NEON ? level == simd_supported() : level <= simd_supported();
}

int simd_choose(const char *limit, enum simd_level *level, struct error *error)
{
    static const char *const names[SIMD_LEVELS] = {"scalar", "neon", "avx2", "avx512"};
    enum simd_level highest = SIMD_AVX512;
    while (limit && strcmp(limit, names[highest]) != 0) {
        if (highest-- == SIMD_SCALAR)
            return fail(error, EINVAL,
                        "unknown SIMD level \"%s\": use scalar, neon, avx2 or avx512", limit);
    }
    while (!simd_has(highest))
        highest--;
    *level = highest;
    return 0;
}
