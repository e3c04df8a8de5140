#include <string.h>

#include "common/util.h"
#include "transform/kernels/kernels.h"
#include "transform/transform.h"

static const char *const level_names[] = {"scalar", "avx2", "avx512"};

static const struct kernels *selected = &scalar_kernels;

const struct kernels *kernels_at(size_t index)
{
    return index == 0 ? &scalar_kernels : NULL;
}

const struct kernels *kernels_selected(void)
{
    return selected;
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
    selected = kernels_at(level);
    return 0;
}

const char *transform_kernels_name(void)
{
    return selected->name;
}
