#include "client/feedctl/check_gpu/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "client/feedctl/feedctl.h"
#include "common/text.h"
#include "common/util.h"

#define IMAGES (4 * RIG_BATCH_SIZE)
#define START_TIMEOUT_NS (10 * NS_PER_S)

/* As PTX, which the driver compiles for whatever GPU this is. */
static const char spin_kernel[] = ".version 6.0\n"
                                  ".target sm_50\n"
                                  ".address_size 64\n"
                                  ".visible .entry feedd_spin(.param .u64 nanoseconds) {\n"
                                  "  .reg .u64 %end, %now;\n"
                                  "  .reg .pred %early;\n"
                                  "  ld.param.u64 %end, [nanoseconds];\n"
                                  "  mov.u64 %now, %globaltimer;\n"
                                  "  add.u64 %end, %end, %now;\n"
                                  "again:\n"
                                  "  mov.u64 %now, %globaltimer;\n"
                                  "  setp.lt.u64 %early, %now, %end;\n"
                                  "  @%early bra again;\n"
                                  "  ret;\n"
                                  "}\n";

static int write_image(const struct rig *rig, unsigned index, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%03u.ppm", rig->directory, index);
    FILE *file = fopen(path, "we");
    if (!file)
        return fail(error, errno, "cannot write %s: %m", path);
    fprintf(file, "P6 %d %d 255\n", RIG_IMAGE_SIDE, RIG_IMAGE_SIDE);
    uint32_t noise = index;
    for (int i = 0; i < 3 * RIG_IMAGE_SIDE * RIG_IMAGE_SIDE; i++)
        putc_unlocked((int)((noise = noise * 1664525 + 1013904223) >> 24), file);
    return fclose(file) == 0 ? 0 : fail(error, errno, "cannot write %s: %m", path);
}

static int spawn_daemon(struct rig *rig, struct error *error)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *beside =
        self ? text_format("%.*s/feedd", (int)(strrchr(self, '/') - self), self) : NULL;
    char *program = beside && access(beside, X_OK) == 0 ? beside : "feedd";
    /* It exits by itself if we are killed. */
    char *argv[] = {program, "--runtime-dir", rig->directory, "--idle-exit", "120", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    int errnum = posix_spawnp(&rig->daemon, program, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (errnum)
        return fail(error, errnum, "cannot start %s: %s", program, strerror(errnum));

    for (uint64_t began = now_ns();; usleep(10000)) {
        AUTO(wire_message) Wire__Message *status = NULL;
        int result = query_status(rig->directory, &status, error);
        if (result == 0 || now_ns() - began > START_TIMEOUT_NS)
            return result;
    }
}

int rig_start(struct rig *rig, int ordinal, struct error *error)
{
    const char *scratch = getenv("TMPDIR");
    rig->ordinal = ordinal;
    snprintf(rig->directory, sizeof(rig->directory), "%s/feedd-check-XXXXXX",
             scratch && *scratch ? scratch : "/tmp");
    if (!mkdtemp(rig->directory)) {
        fail(error, errno, "cannot create %s: %m", rig->directory);
        rig->directory[0] = '\0';
        return error->code;
    }
    for (unsigned index = 0; index < IMAGES; index++) {
        if (write_image(rig, index, error) < 0)
            return error->code;
    }
    if (setenv("FEEDD_RUNTIME_DIR", rig->directory, 1) < 0)
        return fail_no_memory(error);
    return spawn_daemon(rig, error);
}

int rig_start_gpu(struct rig *rig, struct error *error)
{
    if (gpu_identify(rig->ordinal, &rig->gpu, error) < 0)
        return error->code;
    CUresult result = driver.cuDevicePrimaryCtxRetain(&rig->context, rig->gpu.ordinal);
    result = result ?: driver.cuCtxPushCurrent(rig->context);
    result = result ?: driver.cuStreamCreate(&rig->stream, CU_STREAM_NON_BLOCKING);
    result = result ?: driver.cuModuleLoadData(&rig->module, spin_kernel);
    result = result ?: driver.cuModuleGetFunction(&rig->spin, rig->module, "feedd_spin");
    return driver_check(result, "prepare the GPU", error);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

void rig_cleanup(struct rig *rig)
{
    if (rig->stream) {
        driver.cuStreamSynchronize(rig->stream);
        driver.cuStreamDestroy(rig->stream);
    }
    if (rig->module)
        driver.cuModuleUnload(rig->module);
    if (rig->context) {
        CUcontext popped;
        driver.cuCtxPopCurrent(&popped);
        driver.cuDevicePrimaryCtxRelease(rig->gpu.ordinal);
    }
    if (rig->daemon > 0) {
        kill(rig->daemon, SIGTERM);
        waitpid(rig->daemon, NULL, 0);
    }
    if (rig->directory[0])
        nftw(rig->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static int check_library(int result, struct error *error)
{
    return result < 0 ? fail(error, -result, "%s", feedd_error_message()) : 0;
}

int rig_open(const struct rig *rig, enum rig_target target, struct feedd_loader **loader,
             struct error *error)
{
    struct feedd_options options;
    feedd_options_init(&options, sizeof(options));
    options.source = rig->directory;
    options.transform = "[{\"op\": \"ToTensor\"}]";
    options.batch_size = RIG_BATCH_SIZE;
    options.shuffle = true;
    options.timeout_seconds = 60;
    options.device_id = rig->ordinal;
    options.pin_memory = target == RIG_PINNED;
    if (target == RIG_IPC || target == RIG_UPLOAD) {
        options.device_type = FEEDD_DEVICE_CUDA;
        options.handoff = target == RIG_IPC ? FEEDD_HANDOFF_IPC : FEEDD_HANDOFF_UPLOAD;
    }
    return check_library(feedd_loader_open(&options, loader), error);
}

int rig_next(struct feedd_loader *loader, struct feedd_batch **batch, struct error *error)
{
    return check_library(
        feedd_loader_next(loader, -1, batch) ?: feedd_loader_next(loader, -1, batch), error);
}

int rig_compute(const struct rig *rig, uint64_t nanoseconds, struct error *error)
{
    void *parameters[] = {&nanoseconds};
    return driver_check(
        driver.cuLaunchKernel(rig->spin, 1, 1, 1, 1, 1, 1, 0, rig->stream, parameters, NULL),
        "launch a kernel", error);
}

int rig_synchronise(const struct rig *rig, struct error *error)
{
    return driver_check(driver.cuStreamSynchronize(rig->stream), "wait for the GPU", error);
}

int rig_kill_engine(const struct rig *rig, struct error *error)
{
    AUTO(wire_message) Wire__Message *reply = NULL;
    if (query_status(rig->directory, &reply, error) < 0)
        return error->code;
    const Wire__Status *status = reply->status;
    if (status->n_engines != 1 || status->engines[0]->pid == 0 ||
        kill((pid_t)status->engines[0]->pid, SIGKILL) < 0)
        return fail(error, ESRCH, "found no engine to kill");
    return 0;
}
