#include "base/simd.h"
#include "transform/kernels/kernels.h"
#include "transform/transform.h"

static const struct kernels *const by_level[SIMD_LEVELS] = {
    [SIMD_SCALAR] = &scalar_kernels,
#ifdef __x86_64__
    [SIMD_AVX2] = &avx2_kernels,
    [SIMD_AVX512] = &avx512_kernels,
#elif defined(__AARCH64EL__)
    [SIMD_NEON] = &neon_kernels,
#endif
};

static const struct kernels *selected = &scalar_kernels;

const struct kernels *kernels_at(size_t index)
{
    for (enum simd_level level = SIMD_SCALAR; level < SIMD_LEVELS; level++) {
        if (simd_has(level) && index-- == 0)
            return by_level[level];
    }
    return NULL;
}

const struct kernels *kernels_selected(void)
{
    return selected;
}

void kernels_select(const struct kernels *kernels)
{
    selected = kernels;
}

void transform_select_kernels(enum simd_level level)
{
    kernels_select(by_level[level]);
}

const char *transform_kernels_name(void)
{
    return selected->name;
}
