#include "client/feedctl/check_gpu/checks.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/awake.h"
#include "common/util.h"

/* Checks that a hand-off path gives the right bytes, and measurements of how fast it does. */

/* Enough to reuse each ring slot several times. */
#define BUSY_BATCHES 16
#define BUSY_STEP_NS (60 * NS_PER_MS)

/* Less than one loader's slots, and more than the driver's own bookkeeping moves by. */
#define MEMORY_TOLERANCE (32 * MIB)
#define MEMORY_TIMEOUT_NS (20 * NS_PER_S)

static int pinned_init(struct pinned *pinned, size_t size, struct error *error)
{
    return driver_check(driver.cuMemAllocHost((void **)&pinned->bytes, size),
                        "allocate pinned memory", error);
}

static void pinned_cleanup(struct pinned *pinned)
{
    if (pinned->bytes && driver.cuCtxSynchronize() == CUDA_SUCCESS)
        driver.cuMemFreeHost(pinned->bytes);
}

static int64_t free_device_bytes(void)
{
    size_t available = 0, total = 0;
    driver.cuMemGetInfo(&available, &total);
    return (int64_t)available;
}

/* Reads the tail first: a read from the start could trail an unfinished copy and miss the bug. */
static int read_back(const struct rig *rig, const struct feedd_batch *batch, uint8_t *target,
                     struct error *error)
{
    const size_t tail = 64 * KIB, head = RIG_BATCH_BYTES - tail;
    CUdeviceptr images = (CUdeviceptr)feedd_batch_field(batch, 0)->data;
    CUresult result = driver.cuMemcpyDtoHAsync(target + head, images + head, tail, rig->stream);
    result = result ?: driver.cuMemcpyDtoHAsync(target, images, head, rig->stream);
    return driver_check(result, "read a batch back", error);
}

static int compare_with_host(const struct rig *rig, const uint8_t *bytes, unsigned batches,
                             struct error *error)
{
    AUTO(feedd_loader) struct feedd_loader *reference = NULL;
    if (rig_synchronise(rig, error) < 0 || rig_open(rig, RIG_HOST, &reference, error) < 0)
        return error->code;
    for (unsigned index = 0; index < batches; index++, bytes += RIG_BATCH_BYTES) {
        AUTO(feedd_batch) struct feedd_batch *batch = NULL;
        if (rig_next(reference, &batch, error) < 0)
            return error->code;
        if (memcmp(bytes, feedd_batch_field(batch, 0)->data, RIG_BATCH_BYTES) != 0)
            return fail(error, EBADMSG, "batch %u has other bytes on the GPU than on the host",
                        index);
    }
    return 0;
}

static int consume(const struct rig *rig, struct feedd_loader *loader, uint8_t *bytes,
                   unsigned batches, uint64_t step_ns, struct error *error)
{
    for (unsigned index = 0; index < batches; index++, bytes += RIG_BATCH_BYTES) {
        AUTO(feedd_batch) struct feedd_batch *batch = NULL;
        if (rig_next(loader, &batch, error) < 0 ||
            (step_ns && rig_compute(rig, step_ns, error) < 0) ||
            read_back(rig, batch, bytes, error) < 0)
            return error->code;
        feedd_batch_release_on(TAKE(batch), rig->stream);
    }
    return 0;
}

int check_busy_consumer(const struct rig *rig, enum rig_target path, struct error *error)
{
    /* Read the first quarter at once, to catch a batch delivered before its copy ends. */
    const unsigned eager = BUSY_BATCHES / 4;
    AUTO(pinned) struct pinned copies = {0};
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    if (pinned_init(&copies, BUSY_BATCHES * RIG_BATCH_BYTES, error) < 0 ||
        rig_open(rig, path, &loader, error) < 0 ||
        consume(rig, loader, copies.bytes, eager, 0, error) < 0 ||
        consume(rig, loader, copies.bytes + eager * RIG_BATCH_BYTES, BUSY_BATCHES - eager,
                BUSY_STEP_NS, error) < 0)
        return error->code;
    return compare_with_host(rig, copies.bytes, BUSY_BATCHES, error);
}

static int await_memory(int64_t free_before, struct error *error)
{
    for (uint64_t began = awake_ns();; usleep(20000)) {
        int64_t missing = free_before - free_device_bytes();
        if (missing < (int64_t)MEMORY_TOLERANCE)
            return 0;
        if (awake_ns() - began > MEMORY_TIMEOUT_NS)
            return fail(error, EBUSY,
                        "%zu MiB of device memory did not come back (or another program took it)",
                        (size_t)missing / MIB);
    }
}

static int check_recovered(const struct feedd_loader *loader, struct error *error)
{
    struct feedd_stats stats = {.size = sizeof(stats)};
    feedd_loader_stats(loader, &stats);
    return stats.recoveries ? 0 : fail(error, EPROTO, "batches kept coming from a dead engine");
}

int check_engine_killed(const struct rig *rig, enum rig_target path, struct error *error)
{
    const unsigned batches = BUSY_BATCHES / 2;
    AUTO(pinned) struct pinned copies = {0};
    if (pinned_init(&copies, batches * RIG_BATCH_BYTES, error) < 0)
        return error->code;
    int64_t free_before = free_device_bytes();
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    AUTO(feedd_batch) struct feedd_batch *held = NULL;
    if (rig_open(rig, path, &loader, error) < 0 || rig_next(loader, &held, error) < 0 ||
        own_daemon_kill_engine(&rig->daemon, error) < 0 ||
        consume(rig, loader, copies.bytes + RIG_BATCH_BYTES, batches - 1, 0, error) < 0 ||
        check_recovered(loader, error) < 0)
        return error->code;
    feedd_loader_close(TAKE(loader));
    if (read_back(rig, held, copies.bytes, error) < 0 ||
        compare_with_host(rig, copies.bytes, batches, error) < 0)
        return error->code;
    feedd_batch_release_on(TAKE(held), rig->stream);
    return await_memory(free_before, error);
}

/* The child: reports whether its loader opened, then loads until killed or orphaned. */
static void be_victim(const struct rig *rig, enum rig_target path, int parent)
{
    char order;
    if (read(parent, &order, 1) != 1)
        return;
    struct error error = {0};
    struct feedd_loader *loader = NULL;
    struct feedd_batch *held = NULL, *batch = NULL;
    if (rig_open(rig, path, &loader, &error) == 0 && rig_next(loader, &held, &error) == 0)
        error.code = 0;
    if (send(parent, &error, sizeof(error), MSG_NOSIGNAL) < 0 || error.code)
        return;
    while (recv(parent, &order, 1, MSG_DONTWAIT) < 0 && rig_next(loader, &batch, &error) == 0)
        feedd_batch_release(batch);
}

int victim_start(struct victim *victim, const struct rig *rig, enum rig_target path,
                 struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, errno, "cannot create a socket pair: %m");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail(error, errno, "cannot fork: %m");
    if (pid == 0) {
        close_fd(&ours);
        be_victim(rig, path, theirs);
        _exit(EXIT_SUCCESS);
    }
    *victim = (struct victim){pid, take_fd(&ours)};
    return 0;
}

void victim_cleanup(struct victim *victim)
{
    if (victim->pid <= 0)
        return;
    kill(victim->pid, SIGKILL);
    waitpid(victim->pid, NULL, 0);
    close_fd(&victim->socket);
    victim->pid = 0;
}

int check_client_killed(const struct rig *rig, enum rig_target path, struct victim *victim,
                        struct error *error)
{
    const unsigned batches = BUSY_BATCHES / 2;
    AUTO(pinned) struct pinned copies = {0};
    AUTO(feedd_loader) struct feedd_loader *survivor = NULL;
    if (pinned_init(&copies, batches * RIG_BATCH_BYTES, error) < 0 ||
        rig_open(rig, path, &survivor, error) < 0)
        return error->code;
    int64_t free_before = free_device_bytes();
    if (send(victim->socket, "", 1, MSG_NOSIGNAL) < 0 ||
        recv(victim->socket, error, sizeof(*error), 0) != sizeof(*error))
        return fail(error, ECHILD, "the second client died before its time");
    if (error->code)
        return error_prefix(error, "the second client");
    victim_cleanup(victim);
    if (await_memory(free_before, error) < 0 ||
        consume(rig, survivor, copies.bytes, batches, 0, error) < 0)
        return error->code;
    return compare_with_host(rig, copies.bytes, batches, error);
}

#define COPIES 20
#define STEPS 20
#define MIN_STEP_NS (20 * NS_PER_MS)

static int time_copies(const struct rig *rig, const void *host, double *bytes_per_second,
                       struct error *error)
{
    CUdeviceptr target = 0;
    CUresult result = driver.cuMemAlloc(&target, RIG_BATCH_BYTES);
    uint64_t began = 0;
    for (int copy = -1; copy < COPIES && result == CUDA_SUCCESS; copy++) {
        began = copy == 0 ? now_ns() : began; /* the first is a warm-up */
        result = driver.cuMemcpyHtoDAsync(target, host, RIG_BATCH_BYTES, rig->stream)
                     ?: driver.cuStreamSynchronize(rig->stream);
    }
    *bytes_per_second = (double)(COPIES * RIG_BATCH_BYTES) * NS_PER_S / (double)(now_ns() - began);
    if (target)
        driver.cuMemFree(target);
    return driver_check(result, "time a copy", error);
}

static int time_plain_copies(const struct rig *rig, double *bytes_per_second, struct error *error)
{
    AUTO(pinned) struct pinned source = {0};
    if (pinned_init(&source, RIG_BATCH_BYTES, error) < 0)
        return error->code;
    return time_copies(rig, source.bytes, bytes_per_second, error);
}

/* An upload is asynchronous, so time the same copy from the pinned ring separately. */
static int time_ring_copies(const struct rig *rig, double *bytes_per_second, struct error *error)
{
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    AUTO(feedd_batch) struct feedd_batch *batch = NULL;
    if (rig_open(rig, RIG_PINNED, &loader, error) < 0 || rig_next(loader, &batch, error) < 0)
        return error->code;
    return time_copies(rig, feedd_batch_field(batch, 0)->data, bytes_per_second, error);
}

/* The mean time of a step that takes a batch, if there is a loader, and computes. */
static int time_steps(const struct rig *rig, struct feedd_loader *loader, uint64_t compute_ns,
                      double *seconds, struct error *error)
{
    uint64_t began = now_ns();
    for (int step = 0; step < STEPS; step++) {
        AUTO(feedd_batch) struct feedd_batch *batch = NULL;
        if ((loader && rig_next(loader, &batch, error) < 0) ||
            (compute_ns && rig_compute(rig, compute_ns, error) < 0))
            return error->code;
        feedd_batch_release_on(TAKE(batch), rig->stream);
        if (rig_synchronise(rig, error) < 0)
            return error->code;
    }
    *seconds = (double)(now_ns() - began) / NS_PER_S / STEPS;
    return 0;
}

static int measure_overlap(const struct rig *rig, struct feedd_loader *loader,
                           struct figures *figures, struct error *error)
{
    double production = 0, warm_up, alone = 0, fed = 0;
    if (time_steps(rig, loader, 0, &production, error) < 0)
        return error->code;
    /* Long enough for the daemon to keep up, so that the copy alone could show. */
    uint64_t compute_ns = MAX(MIN_STEP_NS, (uint64_t)(2 * production * NS_PER_S));
    if (time_steps(rig, NULL, compute_ns, &alone, error) < 0 ||
        time_steps(rig, loader, compute_ns, &warm_up, error) < 0 ||
        time_steps(rig, loader, compute_ns, &fed, error) < 0)
        return error->code;
    double copy = (double)RIG_BATCH_BYTES / figures->plain_bytes_per_second;
    figures->overlap = MAX(0, MIN(1, 1 - (fed - alone) / copy));
    return 0;
}

int measure_path(const struct rig *rig, enum rig_target path, struct figures *figures,
                 struct error *error)
{
    if (time_plain_copies(rig, &figures->plain_bytes_per_second, error) < 0 ||
        (path == RIG_UPLOAD && time_ring_copies(rig, &figures->bytes_per_second, error) < 0))
        return error->code;

    int64_t free_before = free_device_bytes();
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    if (rig_open(rig, path, &loader, error) < 0 || measure_overlap(rig, loader, figures, error) < 0)
        return error->code;
    struct feedd_stats stats = {.size = sizeof(stats)};
    feedd_loader_stats(loader, &stats);
    figures->context_bytes = free_before - free_device_bytes() - (int64_t)stats.device_bytes;
    if (path == RIG_IPC)
        figures->bytes_per_second = (double)stats.bytes_copied / stats.copy_seconds;
    return 0;
}

int measure_gds(const struct rig *rig, struct gds_figures *figures, struct error *error)
{
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    if (rig_open(rig, RIG_GDS, &loader, error) < 0)
        return error->code;
    struct feedd_stats stats = {.size = sizeof(stats)};
    feedd_loader_stats(loader, &stats);
    double step_seconds;
    if (strcmp(stats.gds, "off") != 0 && time_steps(rig, loader, 0, &step_seconds, error) < 0)
        return error->code;
    /* Read the stats again, since cuFile may refuse a file only when it is read. */
    feedd_loader_stats(loader, &stats);
    snprintf(figures->mode, sizeof(figures->mode), "%s", stats.gds);
    snprintf(figures->reason, sizeof(figures->reason), "%s", stats.gds_reason);
    bool is_on = strcmp(stats.gds, "off") != 0;
    figures->bytes_per_second = is_on ? (double)stats.bytes_read_gds / stats.read_seconds : 0;
    return 0;
}
