#include "gpu/libcufile.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"
#include "gpu/runtime.h"

#define LIBRARY "libcufile.so.0"
#define ALLOW_COMPATIBILITY "CUFILE_ALLOW_COMPAT_MODE"

/* CU_FILE_NVME_P2P_SUPPORTED, which older headers lack. That path needs no nvidia-fs. */
#define NVME_P2P_BIT 11

struct cufile cufile;

static struct {
    pthread_mutex_t lock;
    bool loaded, forbade_compatibility;
    char **environment;
    unsigned users;
    enum gds_mode mode;
    uint64_t held_gpus;
} driver = {.lock = PTHREAD_MUTEX_INITIALIZER};

int cufile_check(CUfileOpError result, const char *action, struct error *error)
{
    if (result == CU_FILE_SUCCESS)
        return 0;
    return fail(error, ENODEV, "cuFile cannot %s: %s (%d)", action, cufileop_status_error(result),
                result);
}

/*
 * Stops cuFile from writing cufile.log in the working directory, and from falling back to
 * compatibility mode, which would hide whether reads are direct. The user's own values come first
 * in the list, and so win. setenv() is avoided: it frees a list that other threads may be reading.
 */
static int add_default_settings(struct error *error)
{
    static char *const defaults[] = {"CUFILE_LOGFILE_PATH=/dev/null", ALLOW_COMPATIBILITY "=false"};
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **list = calloc(count + ARRAY_SIZE(defaults) + 1, sizeof(*list));
    if (!list)
        return fail_no_memory(error);
    for (size_t i = 0; i < count + ARRAY_SIZE(defaults); i++)
        list[i] = i < count ? environ[i] : defaults[i - count];
    driver.forbade_compatibility = !getenv(ALLOW_COMPATIBILITY);
    driver.environment = list;
    __atomic_store_n(&environ, list, __ATOMIC_RELEASE);
    return 0;
}

static void *open_beside_runtime(void)
{
    Dl_info found;
    const char *slash =
        dladdr((void *)runtime.cudaSetDevice, &found) ? strrchr(found.dli_fname, '/') : NULL;
    if (!slash)
        return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%.*s/" LIBRARY, (int)(slash - found.dli_fname), found.dli_fname);
    return dlopen(path, RTLD_NOW);
}

/* Where pip installs libcufile, relative to feedd's Python package. */
static void *open_in_python_package(void)
{
    char path[64];
    snprintf(path, sizeof(path), "$ORIGIN/../../nvidia/cu%d/lib/" LIBRARY, CUDART_VERSION / 1000);
    return dlopen(path, RTLD_NOW);
}

static int load(struct error *error)
{
#define SYMBOL(name) {DYNAMIC_NAME(name), &cufile.name},
    static const struct dynamic_symbol symbols[] = {CUFILE_FUNCTIONS(SYMBOL)};
    if (!driver.environment && add_default_settings(error) < 0)
        return error->code;
    void *library = dlopen(LIBRARY, RTLD_NOW) ?: open_beside_runtime() ?: open_in_python_package();
    const char *missing = library ? dynamic_bind(library, symbols, ARRAY_SIZE(symbols)) : LIBRARY;
    driver.loaded = !missing;
    return missing ? fail(error, ENODEV, "the engine cannot find %s", missing) : 0;
}

static enum gds_mode mode_of(const CUfileDrvProps_t *properties)
{
    const char *forced = getenv("CUFILE_FORCE_COMPAT_MODE");
    bool has_direct_path =
        properties->nvfs.major_version > 0 || properties->nvfs.dstatusflags & 1U << NVME_P2P_BIT;
    if (!has_direct_path || (forced && strcasecmp(forced, "true") == 0))
        return GDS_COMPATIBILITY;
    return properties->nvfs.dcontrolflags & 1U << CU_FILE_ALLOW_COMPAT_MODE ? GDS_UNCONFIRMED
                                                                            : GDS_DIRECT;
}

static int open_driver(struct error *error)
{
    if (!driver.loaded && load(error) < 0)
        return error->code;
    CUfileOpError result = cufile.cuFileDriverOpen().err;
    /* No direct path: drop our default, and let cufile.json decide whether to fall back. */
    if (result != CU_FILE_SUCCESS && driver.forbade_compatibility) {
        driver.forbade_compatibility = false;
        unsetenv(ALLOW_COMPATIBILITY);
        result = cufile.cuFileDriverOpen().err;
    }
    if (cufile_check(result, "open its driver", error) < 0)
        return error->code;
    /* A later library's structure may be longer than our header's. */
    CUfileDrvProps_t properties[4] = {0};
    result = cufile.cuFileDriverGetProperties(properties).err;
    if (result != CU_FILE_SUCCESS)
        cufile.cuFileDriverClose();
    driver.mode = mode_of(properties);
    return cufile_check(result, "describe its driver", error);
}

/* cuFile keeps buffers of its own on each GPU that it has served, until its driver closes. */
static int hold_gpu(int ordinal, struct error *error)
{
    uint64_t bit = UINT64_C(1) << ordinal;
    if (!(driver.held_gpus & bit) && context_enter(ordinal, error) < 0)
        return error->code;
    driver.held_gpus |= bit;
    return 0;
}

/* Leaves the current GPU last: selecting it again after leaving would create a new context. */
static void release_gpus(int current)
{
    uint64_t own = driver.held_gpus & UINT64_C(1) << current;
    for (uint64_t others = driver.held_gpus & ~own; others; others &= others - 1) {
        int ordinal = __builtin_ctzll(others);
        if (runtime.cudaSetDevice(ordinal) == cudaSuccess)
            context_leave(ordinal);
    }
    bool is_current = driver.held_gpus == own || runtime.cudaSetDevice(current) == cudaSuccess;
    if (own && is_current)
        context_leave(current);
    driver.held_gpus = 0;
}

int cufile_enter(int ordinal, enum gds_mode *mode, struct error *error)
{
    pthread_mutex_lock(&driver.lock);
    int result = hold_gpu(ordinal, error) ?: driver.users ? 0 : open_driver(error);
    if (result == 0) {
        driver.users++;
        *mode = driver.mode;
    } else if (driver.users == 0) {
        release_gpus(ordinal);
    }
    pthread_mutex_unlock(&driver.lock);
    return result;
}

void cufile_leave(int ordinal)
{
    pthread_mutex_lock(&driver.lock);
    if (--driver.users == 0) {
        cufile.cuFileDriverClose();
        release_gpus(ordinal);
    }
    pthread_mutex_unlock(&driver.lock);
}
