#include "client/lib/gpu/driver.h"

#include <pthread.h>

#include "client/lib/boundary.h"
#include "common/util.h"

#define RECORD_CONTEXT_VERSION 12050

struct driver driver;

static struct error load_error;
static unsigned loading_process;

int driver_check(CUresult result, const char *action, struct error *error)
{
    if (result == CUDA_SUCCESS)
        return 0;
    const char *name = NULL, *words = NULL;
    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &words);
    return fail(error, result == CUDA_ERROR_OUT_OF_MEMORY ? ENOMEM : ENODEV,
                "cannot %s: %s (%s, %d)", action, words ? words : "unknown error",
                name ? name : "CUDA", result);
}

static int bind_and_initialise(struct error *error)
{
#define SYMBOL(name) {DYNAMIC_NAME(name), &driver.name},
    static const struct dynamic_symbol symbols[] = {DRIVER_FUNCTIONS(SYMBOL)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return fail(error, EINVAL, "there is no NVIDIA driver here (%s)", dlerror());
    const char *missing = dynamic_bind(library, symbols, ARRAY_SIZE(symbols));
    if (missing)
        return fail(error, EINVAL, "the NVIDIA driver is too old: it lacks %s", missing);
    if (driver_check(driver.cuInit(0), "find a GPU", error) < 0)
        return error->code = -EINVAL;

    int version = 0;
    if (driver.cuDriverGetVersion(&version) == CUDA_SUCCESS && version >= RECORD_CONTEXT_VERSION)
        *(void **)&driver.record_context = dlsym(library, "cuCtxRecordEvent");
    return 0;
}

static void load_once(void)
{
    loading_process = process_generation();
    bind_and_initialise(&load_error);
}

int driver_load(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (load_error.code) {
        *error = load_error;
        return error->code;
    }
    if (loading_process != process_generation())
        return fail(error, EINVAL,
                    "CUDA does not work in a child that was forked after its parent used it (start "
                    "processes with spawn)");
    return 0;
}

struct driver_scope driver_enter(CUcontext context)
{
    struct driver_scope scope = {.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if ((scope.result = driver.cuThreadExchangeStreamCaptureMode(&scope.mode)) != CUDA_SUCCESS)
        return scope;
    scope.result = driver.cuCtxPushCurrent(context);
    scope.steps_taken = scope.result == CUDA_SUCCESS ? 2 : 1;
    return scope;
}

void driver_scope_cleanup(struct driver_scope *scope)
{
    CUcontext popped;
    if (scope->steps_taken > 1)
        driver.cuCtxPopCurrent(&popped);
    if (scope->steps_taken > 0)
        driver.cuThreadExchangeStreamCaptureMode(&scope->mode);
}
