#include "tests/cuda/driver/context.h"

#include <unistd.h>

#include "tests/cuda/driver/call.h"
#include "tests/cuda/driver/capture.h"
#include "tests/cuda/driver/object.h"
#include "tests/cuda/driver/queue.h"
#include "tests/cuda/driver/region.h"
#include "tests/cuda/driver/settings.h"

#define MAX_DEPTH 64

/* As in CUDA, a primary context keeps its handle when it is destroyed and made again. */
static struct context contexts[MAX_DEVICES];
static _Thread_local struct context *stack[MAX_DEPTH];
static _Thread_local int depth;

CUresult device_check(CUdevice device)
{
    return device >= 0 && device < settings.visible_count ? CUDA_SUCCESS
                                                          : CUDA_ERROR_INVALID_DEVICE;
}

struct context *context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static CUresult check_active(const struct context *context)
{
    if (!context->active)
        return violation(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context is destroyed");
    return CUDA_SUCCESS;
}

CUresult context_require(void)
{
    if (!depth)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    return check_active(stack[depth - 1]);
}

CUresult context_find(CUcontext handle, struct context **context)
{
    for (int i = 0; i < settings.visible_count; i++) {
        if (handle == (CUcontext)&contexts[i]) {
            *context = &contexts[i];
            return check_active(*context);
        }
    }
    return violation(CUDA_ERROR_INVALID_CONTEXT, "%p is not a context", (void *)handle);
}

static CUresult activate(CUdevice device)
{
    TRY(device_check(device));
    struct context *context = &contexts[device];
    if (context->active)
        return CUDA_SUCCESS;
    context->gpu = settings.visible[device].index;
    TRY(queue_start());
    TRY(ledger_add_context(context->gpu, &context->claim));
    context->active = true;
    machine_append("contexts", "%d %d", getpid(), context->gpu);
    return CUDA_SUCCESS;
}

static CUresult destroy(struct context *context)
{
    if (!context->active)
        return CUDA_SUCCESS;
    TRY(capture_bar_context_call(context));
    TRY(regions_release_all(context));
    queue_discard(context);
    objects_free_all(context);
    ledger_release(context->claim, ROLE_OWNER);
    context->active = false;
    return CUDA_SUCCESS;
}

static void replace_current(struct context *context)
{
    depth += !depth;
    stack[depth - 1] = context;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    ENTER(NEEDS_INIT);
    TRY(activate(dev));
    contexts[dev].references++;
    *pctx = (CUcontext)&contexts[dev];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(dev));
    struct context *context = &contexts[dev];
    if (!context->references)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (context->references == 1 && !context->held_by_runtime)
        TRY(destroy(context));
    context->references--;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(dev));
    *flags = 0;
    *active = contexts[dev].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    ENTER(NEEDS_INIT);
    struct context *context;
    TRY(context_find(ctx, &context));
    if (depth == MAX_DEPTH)
        return violation(CUDA_ERROR_OUT_OF_MEMORY, "%d contexts pushed and not popped", depth);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    ENTER(NEEDS_INIT);
    if (!depth)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    depth--;
    if (pctx)
        *pctx = (CUcontext)stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    ENTER(NEEDS_INIT);
    if (!ctx) {
        depth -= depth > 0;
        return CUDA_SUCCESS;
    }
    struct context *context;
    TRY(context_find(ctx, &context));
    replace_current(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    ENTER(NEEDS_INIT);
    *pctx = (CUcontext)context_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(NEEDS_INIT);
    /* No violation: this is a usual way to ask whether there is a context. */
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    TRY(context_require());
    *device = (CUdevice)(context_current() - contexts);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(NEEDS_CONTEXT);
    TRY(capture_bar_context_call(context_current()));
    TRY(capture_bar_unsafe_call());
    return queue_finish((struct work){.lane = whole_context(context_current())});
}

static CUdevice runtime_device(void)
{
    return depth ? (CUdevice)(context_current() - contexts) : 0;
}

CUresult context_bind_for_runtime(int device)
{
    ENTER(NEEDS_INIT);
    if (device == CURRENT_DEVICE)
        device = runtime_device();
    TRY(activate(device));
    contexts[device].held_by_runtime = true;
    replace_current(&contexts[device]);
    return CUDA_SUCCESS;
}

CUresult context_reset_for_runtime(void)
{
    ENTER(NEEDS_INIT);
    struct context *context = &contexts[runtime_device()];
    TRY(destroy(context));
    context->held_by_runtime = false;
    return CUDA_SUCCESS;
}
