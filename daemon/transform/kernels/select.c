#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "common/util.h"
#include "transform/kernels/kernels.h"
#include "transform/transform.h"

static const char *const level_names[] = {"scalar", "avx2", "avx512"};

static const struct kernels *selected = &scalar_kernels;

#ifdef __x86_64__
/* Not every compiler's __builtin_cpu_supports() knows this one. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool runs_avx2(void)
{
    return __builtin_cpu_supports("avx2") && has_f16c();
}

static bool runs_avx512(void)
{
    return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vnni");
}
#endif

const struct kernels *kernels_at(size_t index)
{
#ifdef __x86_64__
    if (index == 2 && runs_avx512())
        return &avx512_kernels;
    if (index == 1 && runs_avx2())
        return &avx2_kernels;
#endif
    return index == 0 ? &scalar_kernels : NULL;
}

const struct kernels *kernels_selected(void)
{
    return selected;
}

void kernels_select(const struct kernels *kernels)
{
    selected = kernels;
}

int transform_select_kernels(const char *limit, struct error *error)
{
    size_t level = ARRAY_SIZE(level_names) - 1;
    while (limit && strcmp(limit, level_names[level]) != 0) {
        if (level-- == 0)
            return fail(error, EINVAL, "unknown SIMD level \"%s\": use scalar, avx2 or avx512",
                        limit);
    }
    while (!kernels_at(level))
        level--;
    kernels_select(kernels_at(level));
    return 0;
}

const char *transform_kernels_name(void)
{
    return selected->name;
}
