/* For a build without CUDA's headers. */
#include "client/lib/gpu/gpu.h"

static int refuse(struct error *error)
{
    return fail(error, EINVAL, "this feedd was built without CUDA's headers");
}

int gpu_identify(int ordinal, struct gpu_identity *gpu, struct error *error)
{
    return refuse(error);
}

int handoff_new(const struct gpu_identity *gpu, void *ring, const Wire__Layout *layout,
                struct handoff **handoff, struct error *error)
{
    return refuse(error);
}
