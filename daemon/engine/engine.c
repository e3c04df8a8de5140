#include "engine/engine.h"

#include <fcntl.h>
#include <jansson.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/log.h"
#include "cache/memory/memory_caches.h"
#include "common/old_glibc.h"
#include "common/util.h"
#include "engine/renderer.h"
#include "engine/sandbox/confine.h"
#include "engine/session.h"
#include "engine/workers/affinity.h"
#include "engine/workers/pools.h"
#include "host/cgroup.h"
#include "host/usage.h"
#include "store/mirror/mirror.h"
#include "store/rootfs.h"
#include "transform/mix/mix.h"

#define TRIES 100
#define PAUSE_US 10000

struct engine {
    const Wire__EngineSetup *setup;
    const struct reader_backend *backend;
    struct pools *pools;
    struct sessions sessions;
    uint64_t started_ns;
};

/* Moves a private daemon's engine to its clients' CPUs. Returns the number of usable CPUs. */
static unsigned place_workers(struct engine *engine)
{
    struct cpuset cpus = {0};
    if (engine->setup->private_daemon) {
        sessions_add_cpus(&engine->sessions, &cpus);
        /* Several pools each take their part of this thread's CPUs. */
        if (engine->pools->several)
            sched_setaffinity(0, sizeof(cpus), cpus.parts);
        else
            cpus_confine_process(&cpus);
        cpus = (struct cpuset){0};
    }
    cpuset_add_affinity(&cpus, 0);
    return MAX(1, cpuset_count(&cpus));
}

static int arrange_workers(struct engine *engine, struct error *error)
{
    unsigned cpus = place_workers(engine), quota = cgroup_cpu_quota("");
    unsigned workers = engine->setup->workers ?: MIN(cpus, quota);
    int result = pools_arrange(engine->pools, workers, error);
    unsigned running = pools_workers(engine->pools);
    if (result == 0 || running == 0)
        return result;
    log_fault(BLAME_SYSTEM, "going on with %u of %u workers: %s", running, workers, error->text);
    return 0;
}

static int on_stream_opening(struct sessions *sessions, struct error *error)
{
    struct engine *engine = CONTAINER_OF(sessions, struct engine, sessions);
    if (!engine->setup->shares_root && !rootfs_can_confine())
        return fail(error, EOPNOTSUPP,
                    "this feedd has other mounts than you, and needs openat2 (Linux 5.6) to see "
                    "yours: run a daemon of your own");
    return arrange_workers(engine, error);
}

static void on_session_ended(struct sessions *sessions)
{
    struct engine *engine = CONTAINER_OF(sessions, struct engine, sessions);
    if (sessions->count > 0) {
        /* This fails only with no workers at all, which the next stream to open is told. */
        if (!LIST_EMPTY(&engine->pools->places))
            arrange_workers(engine, &(struct error){0});
        return;
    }
    malloc_trim(0);
}

/* If this fails, the supervisor reports that the engine did not answer. */
static void send_status(struct engine *engine, const Wire__Query *query)
{
    size_t room = engine->sessions.count + 1;
    AUTO_FREE struct session_report *reports = calloc(room, sizeof(*reports));
    AUTO_FREE Wire__StreamStatus **pointers = calloc(room, sizeof(void *));
    if (!reports || !pointers)
        return;
    Wire__EngineStatus self = WIRE__ENGINE_STATUS__INIT, *engines = &self;
    pools_describe(engine->pools, &self);
    Wire__EngineUsage usage;
    if (!query->trace_since_ns) { /* a trace asks too often for a walk through the cgroups */
        usage = usage_describe("", engine->started_ns);
        self.usage = &usage;
    }
    self.io = (char *)engine->backend->name;
    self.simd = (char *)transform_kernels_name();
    self.n_streams = sessions_describe(&engine->sessions, query->trace_since_ns, reports);
    self.streams = pointers;
    for (size_t i = 0; i < self.n_streams; i++)
        pointers[i] = &reports[i].status;

    Wire__Status status = WIRE__STATUS__INIT;
    status.serial = query->serial;
    status.n_engines = 1;
    status.engines = &engines;
    peer_send(engine->sessions.supervisor, WIRE_MESSAGE(STATUS, status, &status), -1);
    for (size_t i = 0; i < self.n_streams; i++)
        meter_report_cleanup(&reports[i].stream.meter);
}

static int on_supervisor_message(void *owner, const Wire__Message *message, int *passed_fd,
                                 struct error *error)
{
    struct engine *engine = owner;
    if (message->body_case == WIRE__MESSAGE__BODY_ADOPT)
        sessions_adopt(&engine->sessions, message->adopt, take_fd(passed_fd));
    else if (message->body_case == WIRE__MESSAGE__BODY_RESERVED)
        sessions_reserved(&engine->sessions, message->reserved);
    else if (message->body_case == WIRE__MESSAGE__BODY_PING)
        peer_send(engine->sessions.supervisor, message, -1);
    else if (message->body_case == WIRE__MESSAGE__BODY_QUERY)
        send_status(engine, message->query);
    else
        return fail(error, EPROTO, "the supervisor sent message %d", message->body_case);
    return 0;
}

static void on_supervisor_gone(void *owner, const struct error *error)
{
    struct engine *engine = owner;
    event_base_loopbreak(engine->sessions.base);
}

static int select_kernels(const char *limit, struct error *error)
{
    enum simd_level level;
    if (simd_choose(limit, &level, error) < 0)
        return error->code;
    decoder_select_kernels(level);
    transform_select_kernels(level);
    mixer_select_kernels(level);
    return 0;
}

static void *allocate(size_t size)
{
    for (unsigned tries = 0; tries < TRIES; usleep(tries++ ? PAUSE_US : 0)) {
        void *block = malloc(size);
        if (block)
            return block;
    }
    log_fault(BLAME_SYSTEM, "out of memory for JSON, which ends this engine");
    _exit(EXIT_FAILURE);
}

/*
 * Call before any use of jansson, which takes a failed allocation for a syntax error, or drops a
 * character and parses on. Allocations then retry for a second, after which the engine exits.
 */
static void json_insist_on_memory(void)
{
    json_set_alloc_funcs(allocate, free);
}

static void prepare_process(void)
{
    /* The supervisor's libraries, such as NVML, may open what a tenant must not inherit. */
    close_descriptors_from(ENGINE_CONTROL_FD + 1);
    prctl(PR_SET_NAME, "feedd-engine");
    /* These signals reach the whole process group, and the supervisor handles them. */
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    /* So that waking a thread of ours never preempts the trainer. Threads inherit this. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    /* Otherwise glibc raises both limits with each large image, and keeps that much a thread. */
    mallopt(M_MMAP_THRESHOLD, 2 * MIB);
    mallopt(M_TRIM_THRESHOLD, 2 * MIB);
    json_insist_on_memory();
}

/* Blocks for one message from the supervisor, and reads nothing past it. */
static int await_message(Wire__Message__BodyCase wanted, Wire__Message **message, int *passed_fd,
                         struct error *error)
{
    int fd = fcntl(ENGINE_CONTROL_FD, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return fail(error, EBADF, "the engine has no connection to a supervisor");
    AUTO(channel) struct channel *channel = channel_new(fd, MAX_REQUEST_SIZE);
    if (!channel)
        return fail_no_memory(error);
    int result;
    while ((result = channel_receive(channel, message, passed_fd, error)) == -EAGAIN)
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    if (result == 0 && (*message)->body_case != wanted)
        return fail(error, EPROTO, "the supervisor sent message %d", (*message)->body_case);
    return result ?: channel_check_fd(*passed_fd, "the feedd engine", error);
}

/* Sends the start-up error to the client that the engine was started for. */
static void tell_first_client(const struct error *error)
{
    AUTO(wire_message) Wire__Message *adopt = NULL;
    AUTO_CLOSE int client_fd = -1;
    if (await_message(WIRE__MESSAGE__BODY_ADOPT, &adopt, &client_fd, &(struct error){0}) == 0)
        channel_refuse(client_fd, error);
}

static void introduce(const Wire__EngineSetup *setup)
{
    char speaker[48];
    snprintf(speaker, sizeof(speaker), "uid %u, engine %d",
             setup->credentials ? setup->credentials->uid : geteuid(), getpid());
    log_set_speaker(speaker);
    /* The user gets these errors anyway, and a non-empty log keeps the folder from removal. */
    if (setup->private_daemon)
        log_omit_user_errors();
}

/* Confines the engine, and gives the disk cache that it may use, or NULL. */
static int enter_sandbox(const Wire__EngineSetup *setup, int root_fd, struct disk_cache **opened,
                         struct error *error)
{
    /* Never freed: an abandoned opener may still be using it. */
    static struct disk_cache *cache;
    const char *dir;
    if (confine(setup, root_fd, &dir, error) < 0 ||
        (dir && disk_cache_new(dir, setup->cache_size, &cache, error) < 0))
        return error->code;
    *opened = cache;
    return 0;
}

static struct pipeline_settings settings_of(const Wire__EngineSetup *setup,
                                            struct disk_cache *disk_cache)
{
    struct pipeline_settings settings = {.disk_cache = disk_cache,
                                         .seek_tables = setup->seek_tables,
                                         .staging = setup->staging,
                                         .workers_read = !*setup->io};
    if (strcmp(setup->direct_io, "always") == 0)
        settings.direct_io_threshold = 1;
    else if (strcmp(setup->direct_io, "never") == 0)
        settings.direct_io_threshold = UINT64_MAX;
    return settings;
}

static int set_up(struct engine *engine, int root_fd, struct error *error)
{
    static const struct peer_handlers handlers = {on_supervisor_message, on_supervisor_gone};
    const Wire__EngineSetup *setup = engine->setup;
    struct sessions *sessions = &engine->sessions;
    struct disk_cache *disk_cache = NULL;
    introduce(setup);
    if (enter_sandbox(setup, root_fd, &disk_cache, error) < 0 ||
        select_kernels(*setup->simd ? setup->simd : NULL, error) < 0 ||
        reader_choose_backend(*setup->io ? setup->io : NULL, &engine->backend, error) < 0 ||
        pools_new(engine->backend, &engine->pools, error) < 0)
        return error->code;
    sessions->settings = settings_of(setup, disk_cache);
    static struct memory_caches *memory_caches; /* never freed, like the disk cache */
    if (memory_caches_new(setup->memory_cache, &memory_caches, error) < 0)
        return error->code;
    sessions->settings.memory_caches = memory_caches;
    sessions->pools = engine->pools;
    sessions->scheduler = &engine->pools->scheduler;
    if (!(sessions->base = event_base_new()))
        return fail(error, ENOMEM, "cannot create an event loop");
    sessions->supervisor =
        peer_new(sessions->base, ENGINE_CONTROL_FD, MAX_REQUEST_SIZE, &handlers, engine);
    if (!sessions->supervisor)
        return fail_no_memory(error);
    /* Thousands of streams may end at once, and the supervisor must hear of each. */
    peer_set_queue_limit(sessions->supervisor, SIZE_MAX);
    return 0;
}

static void engine_cleanup(struct engine *engine)
{
    /* A read stuck in the kernel must not keep an orphaned engine alive. */
    alarm(ENGINE_EXIT_SECONDS);
    sessions_end_all(&engine->sessions);
    copiers_wait();
    renderers_wait();
    pools_free(engine->pools);
    if (engine->sessions.settings.memory_caches)
        memory_caches_stop(engine->sessions.settings.memory_caches);
    mirrors_wait();
    peer_free(engine->sessions.supervisor);
    if (engine->sessions.base)
        event_base_free(engine->sessions.base);
}

int engine_run(struct error *error)
{
    static Wire__Message *setup; /* lasts as long as the process */
    prepare_process();
    /* Held until exit, so that the mount id by which the supervisor knows us is not reused. */
    AUTO_CLOSE int root_fd = -1;
    if (await_message(WIRE__MESSAGE__BODY_SETUP, &setup, &root_fd, error) < 0)
        return error->code;
    AUTO(engine)
    struct engine engine = {
        .setup = setup->setup,
        .started_ns = now_ns(),
        .sessions = {.opening = on_stream_opening,
                     .ended = on_session_ended,
                     .list = TAILQ_HEAD_INITIALIZER(engine.sessions.list)},
    };
    if (set_up(&engine, root_fd, error) < 0) {
        tell_first_client(error);
        return error->code;
    }
    if (event_base_dispatch(engine.sessions.base) < 0)
        return fail(error, EBADF, "the event loop failed");
    return 0;
}
