#include "gpu/runtime.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

#include "common/util.h"

struct runtime runtime;

static struct error load_error;

/* Whether a CUDA error requires a process restart. By number, as older headers lack some names. */
static bool is_sticky(int result)
{
    return result == 226 || result == 700 || result == 702 || result == 710 ||
           (result >= 714 && result <= 719) || result == 721 || result == 810 || result == 911;
}

int runtime_check(cudaError_t result, const char *action, struct error *error)
{
    if (result == cudaSuccess)
        return 0;
    int errnum = is_sticky(result)                     ? ENOTRECOVERABLE
                 : result == cudaErrorMemoryAllocation ? ENOMEM
                                                       : ENODEV;
    return fail(error, errnum, "the engine cannot %s: %s (%s, %d)", action,
                runtime.cudaGetErrorString(result), runtime.cudaGetErrorName(result), result);
}

/* The system's choice first, then the copy in a Python package, then the one we were built with. */
static void *open_library(const char *name)
{
    char beside_us[64];
    snprintf(beside_us, sizeof(beside_us), "$ORIGIN/%s", name);
    return dlopen(name, RTLD_NOW) ?: dlopen(beside_us, RTLD_NOW) ?: dlopen(CUDART_PATH, RTLD_NOW);
}

static void load_once(void)
{
#define SYMBOL(name) {DYNAMIC_NAME(name), &runtime.name},
    static const struct dynamic_symbol symbols[] = {RUNTIME_FUNCTIONS(SYMBOL)};
    char name[32];
    snprintf(name, sizeof(name), "libcudart.so.%d", CUDART_VERSION / 1000);
    void *library = open_library(name);
    const char *missing = library ? dynamic_bind(library, symbols, ARRAY_SIZE(symbols)) : name;
    if (missing)
        fail(&load_error, ENODEV, "the engine cannot find %s", missing);
}

int runtime_load(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (load_error.code)
        *error = load_error;
    return load_error.code;
}

static struct gpu_use {
    pthread_mutex_t lock;
    unsigned users;
} uses[MAX_GPUS] = {[0 ... MAX_GPUS - 1] = {.lock = PTHREAD_MUTEX_INITIALIZER}};

int context_enter(int ordinal, struct error *error)
{
    pthread_mutex_lock(&uses[ordinal].lock);
    int result = runtime_check(runtime.cudaSetDevice(ordinal), "use the GPU", error);
    uses[ordinal].users += result == 0;
    pthread_mutex_unlock(&uses[ordinal].lock);
    return result;
}

bool context_leave(int ordinal)
{
    pthread_mutex_lock(&uses[ordinal].lock);
    bool gone = --uses[ordinal].users == 0 && runtime.cudaDeviceReset() == cudaSuccess;
    pthread_mutex_unlock(&uses[ordinal].lock);
    return gone;
}
