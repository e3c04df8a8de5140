#include "supervisor/tenant.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "base/control.h"
#include "base/log.h"
#include "supervisor/quarantine.h"

/* Generous, since a status grows with the streams, and refusing one would end them all. */
#define MAX_STATUS_SIZE (64 * MIB)

/* Silence is counted in timer ticks, so a suspension of the whole daemon is not a timeout. */
#define TICKS_PER_TIMEOUT 4

/* A frozen engine gets no more clients than this, as we hold a descriptor for each. */
#define MAX_BACKLOG 256

/* A connection that the engine was given, and what it holds of the budgets. */
struct lease {
    uint64_t connection, ring_bytes;
    struct holding holding;
};

struct lease_item {
    uint64_t connection;
    struct lease *lease;
};

static const struct config *config_of(const struct tenant *tenant)
{
    return &tenant->tenancy->access->settings->config;
}

/* Replaces the timer with one that `start` makes: watch() or watch_timeout(). 0 seconds stops it.
 */
static void set_timer(struct tenant *tenant, __typeof__(watch) *start, double seconds,
                      event_callback_fn callback)
{
    unwatch(&tenant->timer);
    if (seconds <= 0)
        return;
    if (!(tenant->timer = start(tenant->tenancy->base, -1, EV_PERSIST, seconds, callback, tenant)))
        log_fault(BLAME_SYSTEM, "engine %d goes unwatched: out of memory", tenant->pid);
}

static struct lease *find_lease(const struct tenant *tenant, uint64_t connection)
{
    struct lease_item *item = hash_table_find(&tenant->leases, sizeof(*item), connection);
    return item ? item->lease : NULL;
}

static void lease_free(struct tenant *tenant, struct lease *lease)
{
    hash_table_remove(
        &tenant->leases, sizeof(struct lease_item),
        hash_table_find(&tenant->leases, sizeof(struct lease_item), lease->connection));
    budgets_give_back(&tenant->tenancy->budgets, &lease->holding);
    free(lease);
}

/* Frees the engine's budgets at once, since a process stuck in the kernel may never be reaped. */
static void release_engine(struct tenant *tenant)
{
    bool had_clients = tenant->leases.count > 0;
    for (size_t i = 0; i < tenant->leases.capacity; i++) {
        for (struct lease_item *item; (item = hash_table_at(&tenant->leases, sizeof(*item), i));)
            lease_free(tenant, item->lease);
    }
    hash_table_cleanup(&tenant->leases);
    budgets_give_back(&tenant->tenancy->budgets, &tenant->holding);
    unwatch(&tenant->timer);
    if (tenant->engine) {
        peer_free(TAKE(tenant->engine));
        tenant->tenancy->answered(tenant->tenancy, tenant, NULL);
    }
    if (had_clients)
        tenant->tenancy->became_idle(tenant->tenancy);
}

static void kill_engine(struct tenant *tenant)
{
    if (tenant->pid)
        kill(tenant->pid, SIGKILL);
    release_engine(tenant);
}

static void on_slow_exit(evutil_socket_t fd, short what, void *argument)
{
    struct tenant *tenant = argument;
    snprintf(tenant->killed_because, sizeof(tenant->killed_because), "it did not exit when told");
    kill_engine(tenant);
}

void tenant_retire(struct tenant *tenant)
{
    tenant->was_retired = true;
    if (!tenant->engine)
        return;
    /* SIGCONT goes first: sent to an exiting engine, it could cancel a leak checker's stop. */
    kill(tenant->pid, SIGCONT);
    release_engine(tenant);
    set_timer(tenant, watch_timeout, 2 * ENGINE_EXIT_SECONDS, on_slow_exit);
}

static void on_idle_timeout(evutil_socket_t fd, short what, void *tenant)
{
    tenant_retire(tenant);
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    struct tenant *tenant = argument;
    Wire__Ping ping = WIRE__PING__INIT;
    if (tenant->silent_ticks++ == 0)
        peer_send(tenant->engine, WIRE_MESSAGE(PING, ping, &ping), -1);
    if (tenant->silent_ticks <= TICKS_PER_TIMEOUT)
        return;
    snprintf(tenant->killed_because, sizeof(tenant->killed_because), "it was frozen for %g s",
             config_of(tenant)->engine_timeout);
    kill_engine(tenant);
}

static void begin_idling(struct tenant *tenant)
{
    /* The daemon's own engine never idles out. A trial engine exits right after this handler. */
    bool stays = access_is_self(tenant->tenancy->access, &tenant->identity);
    double seconds = stays ? 0 : config_of(tenant)->engine_idle_exit;
    set_timer(tenant, watch_timeout, tenant->is_trial ? 1e-6 : seconds, on_idle_timeout);
}

static int handle_ended(struct tenant *tenant, const Wire__Ended *ended, struct error *error)
{
    struct lease *lease = find_lease(tenant, ended->connection);
    if (!lease)
        return fail(error, EPROTO, "it ended a connection that it did not have");
    lease_free(tenant, lease);
    if (tenant_is_idle(tenant)) {
        begin_idling(tenant);
        tenant->tenancy->became_idle(tenant->tenancy);
    }
    return 0;
}

/* `refusal` is NULL if the request is granted. */
static int send_reserved(struct tenant *tenant, const struct lease *lease, struct error *refusal,
                         struct error *error)
{
    Wire__Reserved reply = WIRE__RESERVED__INIT;
    Wire__Error wire = WIRE__ERROR__INIT;
    reply.connection = lease->connection;
    if (refusal) {
        wire.code = (uint32_t)-refusal->code;
        wire.text = refusal->text;
        reply.refusal = &wire;
    }
    int result = peer_send(tenant->engine, WIRE_MESSAGE(RESERVED, reserved, &reply), -1);
    return result < 0 ? fail(error, -result, "it cannot be answered: %s", strerror(-result)) : 0;
}

static int handle_reserve(struct tenant *tenant, const Wire__Reserve *request, struct error *error)
{
    struct lease *lease = find_lease(tenant, request->connection);
    if (!lease || lease->holding.amounts[RESOURCE_STREAMS])
        return fail(error, EPROTO, "it asked for memory out of turn");
    if (request->gpu_uuid.len == GPU_ID_SIZE)
        memcpy(lease->holding.gpu, request->gpu_uuid.data, GPU_ID_SIZE);
    lease->holding.gpu_bytes = request->gpu_bytes;
    lease->holding.can_wait = request->reopening;
    lease->ring_bytes = request->ring_bytes;
    const uint64_t wanted[RESOURCES] = {
        [RESOURCE_MEMORY] = request->ring_bytes,
        [RESOURCE_PINNED_MEMORY] = request->pinned_bytes,
        /* Capped, so that a client that lies about its GPU cannot claim the whole budget. */
        [RESOURCE_DEVICE_MEMORY] = MIN(request->device_bytes, request->ring_bytes + 2 * MIB),
        [RESOURCE_STREAMS] = 1,
    };
    int result = budgets_take(&tenant->tenancy->budgets, &lease->holding, wanted, error);
    return send_reserved(tenant, lease, result < 0 ? error : NULL, error);
}

static int handle_reserve_spill(struct tenant *tenant, const Wire__ReserveSpill *request,
                                struct error *error)
{
    struct lease *lease = find_lease(tenant, request->connection);
    uint64_t bytes;
    if (!lease || !lease->holding.amounts[RESOURCE_STREAMS] ||
        __builtin_add_overflow(lease->ring_bytes, request->bytes, &bytes))
        return fail(error, EPROTO, "it asked for memory out of turn");
    lease->holding.can_wait = false;
    int result = budgets_set_memory(&tenant->tenancy->budgets, &lease->holding, bytes, error);
    return send_reserved(tenant, lease, result < 0 ? error : NULL, error);
}

static int on_message(void *owner, const Wire__Message *message, int *passed_fd,
                      struct error *error)
{
    struct tenant *tenant = owner;
    tenant->silent_ticks = 0;
    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_PING:
        return 0;
    case WIRE__MESSAGE__BODY_STATUS:
        tenant->tenancy->answered(tenant->tenancy, tenant, message->status);
        return 0;
    case WIRE__MESSAGE__BODY_RESERVE:
        return handle_reserve(tenant, message->reserve, error);
    case WIRE__MESSAGE__BODY_RESERVE_SPILL:
        return handle_reserve_spill(tenant, message->reserve_spill, error);
    case WIRE__MESSAGE__BODY_ENDED:
        return handle_ended(tenant, message->ended, error);
    default:
        return fail(error, EPROTO, "it sent message %d", message->body_case);
    }
}

static void on_closed(void *owner, const struct error *error)
{
    struct tenant *tenant = owner;
    if (error->code != -EPIPE)
        snprintf(tenant->killed_because, sizeof(tenant->killed_because), "%.100s", error->text);
    kill_engine(tenant);
}

/* Through /proc/self/exe, so that an upgrade on disk cannot pair us with another version. */
static int spawn(int control_fd, pid_t *pid)
{
    char *argv[] = {program_invocation_name, ENGINE_FLAG, NULL};
    posix_spawn_file_actions_t actions;
    int errnum = posix_spawn_file_actions_init(&actions);
    if (errnum)
        return errnum;
    errnum = posix_spawn_file_actions_adddup2(&actions, control_fd, ENGINE_CONTROL_FD);
    for (int fd = STDIN_FILENO; errnum == 0 && fd <= STDOUT_FILENO; fd++)
        errnum = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (errnum == 0)
        errnum = posix_spawn(pid, "/proc/self/exe", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return errnum;
}

/* Starts a process. Returns our end of the engine's control connection, or a negative errno. */
static int launch_engine(pid_t *pid, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, errno, "cannot create a socket pair: %m");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    int errnum = spawn(theirs, pid);
    if (errnum)
        return fail(error, errnum, "cannot start an engine: %s", strerror(errnum));
    return take_fd(&ours);
}

/* Names a tenant's cache folder, stably across reboots. The engine adds any foreign mount. */
static void name_cache(const struct identity *identity, char *name, size_t size)
{
    const uint64_t numbers[] = {identity->gid, identity->root.inode};
    uint64_t hash = XXH64(numbers, sizeof(numbers), 0);
    hash = XXH64(identity->groups, identity->group_count * sizeof(gid_t), hash);
    snprintf(name, size, "%u-%016" PRIx64, identity->uid, hash);
}

/* Sends the credentials and settings: the first message that an engine must get. */
static int launch_send_setup(const struct tenant *tenant, int root_fd, struct error *error)
{
    const struct access *access = tenant->tenancy->access;
    const struct config *config = &access->settings->config;
    const struct identity *identity = &tenant->identity;
    AUTO_FREE char *cgroup = NULL;
    if (delegation_provide(&tenant->tenancy->delegation, identity->uid, config->engine_memory,
                           &cgroup, error))
        return error->code;
    char cache_name[32] = "";
    if (!access_is_self(access, identity))
        name_cache(identity, cache_name, sizeof(cache_name));

    Wire__Credentials credentials = WIRE__CREDENTIALS__INIT;
    credentials.uid = identity->uid;
    credentials.gid = identity->gid;
    credentials.n_groups = identity->group_count;
    credentials.groups = identity->groups;
    Wire__EngineSetup setup = WIRE__ENGINE_SETUP__INIT;
    setup.credentials = identity_same_credentials(identity, &access->self) ? NULL : &credentials;
    setup.guest = access->serves_all && !access_is_self(access, identity);
    setup.private_daemon = tenant->tenancy->is_private;
    setup.seccomp = config->seccomp;
    setup.cgroup = cgroup ?: "";
    setup.cache_dir = (char *)config->cache_dir;
    setup.cache_name = cache_name;
    setup.foreign_mount = access_is_foreign(access, identity->root) ? identity->root.mount : 0;
    setup.shares_root = root_id_same(identity->root, access->self.root);
    setup.seek_tables = config->seek_tables;
    setup.cache_size = config->cache_size;
    setup.staging = config->staging;
    setup.memory_cache = config->memory_cache;
    setup.direct_io = (char *)config->direct_io;
    setup.workers = tenant->is_trial ? 1 : (uint32_t)config->workers;
    setup.io = (char *)config->io;
    setup.simd = (char *)config->simd;

    int copy = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
    int result =
        copy < 0 ? -errno : peer_send(tenant->engine, WIRE_MESSAGE(SETUP, setup, &setup), copy);
    return result < 0 ? fail(error, -result, "cannot set an engine up: %s", strerror(-result)) : 0;
}

int tenant_start(struct tenant *tenant, int root_fd, struct error *error)
{
    static const struct peer_handlers handlers = {on_message, on_closed};
    static const uint64_t one_engine[RESOURCES] = {[RESOURCE_ENGINES] = 1};
    struct tenancy *tenancy = tenant->tenancy;
    tenant->holding.uid = tenant->identity.uid;
    if (budgets_take(&tenancy->budgets, &tenant->holding, one_engine, error) < 0)
        return error->code;
    int fd = launch_engine(&tenant->pid, error);
    if (fd < 0)
        return fd;
    if (!(tenant->engine = peer_new(tenancy->base, fd, MAX_STATUS_SIZE, &handlers, tenant)))
        return fail_no_memory(error);
    peer_set_guard(tenant->engine, quarantine_guard(tenant->identity.uid));
    /* Each connection may be owed one answer, and no answer may be lost. */
    peer_set_queue_limit(tenant->engine,
                         MAX_BACKLOG + config_of(tenant)->node[RESOURCE_CONNECTIONS]);
    begin_idling(tenant);
    return launch_send_setup(tenant, root_fd, error);
}

static int send_adopt(struct tenant *tenant, uint64_t connection, int client_fd,
                      struct error *error)
{
    int copy = fcntl(client_fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return fail(error, errno, "cannot take another client: %m");
    Wire__Adopt adopt = WIRE__ADOPT__INIT;
    adopt.connection = connection;
    adopt.client_timeout = config_of(tenant)->client_timeout;
    adopt.alert_window = config_of(tenant)->alert_window;
    int result = peer_send(tenant->engine, WIRE_MESSAGE(ADOPT, adopt, &adopt), copy);
    /* After any other failure the message is queued, and will be sent or end the connection. */
    if (result != -EPIPE && result != -ENOMEM && result != -ENOBUFS)
        return 0;
    return fail(error, -result, "the engine is not taking clients: %s", strerror(-result));
}

int tenant_adopt(struct tenant *tenant, int client_fd, struct error *error)
{
    static const uint64_t one_connection[RESOURCES] = {[RESOURCE_CONNECTIONS] = 1};
    if (peer_queued(tenant->engine) >= MAX_BACKLOG)
        return fail(error, EBUSY, "the engine has %d clients waiting already", MAX_BACKLOG);
    struct lease *lease = malloc(sizeof(*lease));
    if (!lease)
        return fail_no_memory(error);
    *lease = (struct lease){.connection = ++tenant->last_connection,
                            .holding.uid = tenant->identity.uid};
    bool was_idle = tenant_is_idle(tenant);
    struct lease_item *item = hash_table_add(&tenant->leases, sizeof(*item), lease->connection);
    if (!item) {
        free(lease);
        return fail_no_memory(error);
    }
    item->lease = lease;
    if (budgets_take(&tenant->tenancy->budgets, &lease->holding, one_connection, error) < 0 ||
        send_adopt(tenant, lease->connection, client_fd, error) < 0) {
        lease_free(tenant, lease);
        if (error->code == -EPIPE)
            kill_engine(tenant);
        return error->code;
    }
    /* The ping timer needs no suspension-aware clock, since a suspension costs it one tick. */
    if (was_idle)
        set_timer(tenant, watch, config_of(tenant)->engine_timeout / TICKS_PER_TIMEOUT, on_tick);
    return 0;
}

void tenant_query(struct tenant *tenant, Wire__Query *query)
{
    if (peer_queued(tenant->engine) < MAX_BACKLOG)
        peer_send(tenant->engine, WIRE_MESSAGE(QUERY, query, query), -1);
}

void tenant_free(struct tenant *tenant)
{
    if (!tenant)
        return;
    kill_engine(tenant);
    identity_cleanup(&tenant->identity);
    free(tenant);
}
