#include "supervisor/supervisor.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "common/cleanup.h"
#include "common/cpuset.h"
#include "common/old_glibc.h"
#include "host/gpu_sampler.h"
#include "proto/socket.h"
#include "supervisor/admin.h"
#include "supervisor/exporter.h"
#include "supervisor/runtime_dir.h"
#include "supervisor/service.h"

/* A socket that cannot be accepted stays readable, and would spin the loop. */
#define ACCEPT_RETRY_SECONDS 0.1

#define LOG_NAME "feedd.log"

enum {
    ON_CLIENT,
    ON_ADMIN,
    ON_SIGTERM,
    ON_SIGINT,
    ON_SIGCHLD,
    ON_GPU_SAMPLE,
    /* The events from here on are optional. */
    ON_SIGHUP,
    ON_IDLE,
    ON_RETRY,
    EVENTS
};

struct supervisor {
    const struct options *options;
    struct settings settings;
    struct access access;
    struct runtime_dir directory;
    struct event_base *base;
    struct event *events[EVENTS];
    struct pending_connections pending_connections;
    struct tenants tenants;
    struct admin admin;
    struct exporter exporter;
    struct service service;
};

static void on_retry(evutil_socket_t fd, short what, void *argument)
{
    struct supervisor *supervisor = argument;
    event_add(supervisor->events[ON_CLIENT], NULL);
    event_add(supervisor->events[ON_ADMIN], NULL);
}

static void pause_accepting(struct supervisor *supervisor)
{
    log_fault(BLAME_SYSTEM, "cannot accept a connection: %m");
    unwatch(&supervisor->events[ON_RETRY]);
    supervisor->events[ON_RETRY] =
        watch(supervisor->base, -1, 0, ACCEPT_RETRY_SECONDS, on_retry, supervisor);
    if (supervisor->events[ON_RETRY]) {
        event_del(supervisor->events[ON_CLIENT]);
        event_del(supervisor->events[ON_ADMIN]);
    }
}

static void on_connection(evutil_socket_t listener, short what, void *argument)
{
    struct supervisor *supervisor = argument;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0)
        pending_connections_enter(&supervisor->pending_connections, fd,
                                  listener == supervisor->directory.admin_socket);
    else if (errno != EAGAIN && errno != ECONNABORTED)
        pause_accepting(supervisor);
}

static int admit(struct pending_connections *pending_connections, const struct caller *caller,
                 struct error *error)
{
    struct supervisor *supervisor =
        CONTAINER_OF(pending_connections, struct supervisor, pending_connections);
    return caller->is_admin ? admin_adopt(&supervisor->admin, caller, error)
                            : tenants_adopt(&supervisor->tenants, caller, error);
}

static void on_stop(evutil_socket_t number, short what, void *argument)
{
    struct supervisor *supervisor = argument;
    event_base_loopbreak(supervisor->base);
}

static void on_sigchld(evutil_socket_t number, short what, void *argument)
{
    struct supervisor *supervisor = argument;
    tenants_reap(&supervisor->tenants);
}

static int reload(struct admin *admin, struct error *error)
{
    struct supervisor *supervisor = CONTAINER_OF(admin, struct supervisor, admin);
    const char *file = supervisor->options->config_file;
    if (!file)
        return fail(error, EINVAL, "this feedd was started without --config");
    service_reloading(&supervisor->service);
    struct settings settings;
    int result =
        settings_load(&settings, supervisor->options, error)
            ?: exporter_listen(&supervisor->exporter, settings.config.metrics_listen, error);
    if (result == 0) {
        supervisor->settings = settings;
        tenants_apply_settings(&supervisor->tenants);
        log_line("reloaded %s", file);
    } else {
        error_prefix(error, "the old settings stay");
        log_fault(BLAME_SYSTEM, "%s", error->text);
    }
    service_reloaded(&supervisor->service);
    return result;
}

static void on_sighup(evutil_socket_t number, short what, void *argument)
{
    struct supervisor *supervisor = argument;
    reload(&supervisor->admin, &(struct error){0});
}

static void on_idle_timeout(evutil_socket_t fd, short what, void *argument)
{
    struct supervisor *supervisor = argument;
    if (budgets_used(&supervisor->tenants.tenancy.budgets, WHOLE_NODE, RESOURCE_CONNECTIONS) > 0)
        unwatch(&supervisor->events[ON_IDLE]);
    else if (LIST_EMPTY(&supervisor->pending_connections.arrivals))
        event_base_loopbreak(supervisor->base);
}

static void on_tenant_idle(struct tenancy *tenancy)
{
    struct supervisor *supervisor = CONTAINER_OF(tenancy, struct supervisor, tenants.tenancy);
    double seconds = supervisor->options->idle_exit_seconds;
    unwatch(&supervisor->events[ON_IDLE]);
    if (seconds > 0)
        supervisor->events[ON_IDLE] =
            watch_timeout(supervisor->base, -1, EV_PERSIST, seconds, on_idle_timeout, supervisor);
}

static void on_tenant_answer(struct tenancy *tenancy, const struct tenant *tenant,
                             const Wire__Status *status)
{
    struct supervisor *supervisor = CONTAINER_OF(tenancy, struct supervisor, tenants.tenancy);
    admin_engine_answered(&supervisor->admin, tenant, status);
    exporter_engine_answered(&supervisor->exporter, tenant, status);
}

static void on_gpu_sample(evutil_socket_t fd, short what, void *argument)
{
    struct tenancy *tenancy = argument;
    eventfd_read(fd, &(eventfd_t){0});
    tenancy->answered(tenancy, NULL, NULL);
}

static int assemble(struct supervisor *supervisor, struct error *error)
{
    bool is_private = supervisor->options->private_daemon;
    if (access_init(&supervisor->access, &supervisor->settings, is_private, error) < 0)
        return error->code;
    if (!(supervisor->base = event_base_new()))
        return fail(error, ENOMEM, "cannot create an event loop");
    supervisor->pending_connections =
        (struct pending_connections){supervisor->base, &supervisor->access, .admit = admit};
    supervisor->tenants.tenancy = (struct tenancy){
        .base = supervisor->base,
        .access = &supervisor->access,
        .budgets.config = &supervisor->settings.config,
        .is_private = is_private,
        .answered = on_tenant_answer,
        .became_idle = on_tenant_idle,
    };
    supervisor->admin = (struct admin){&supervisor->tenants, reload, .started_ns = now_ns()};
    supervisor->exporter.admin = &supervisor->admin;
    int sampler_fd = gpu_sampler_init();
    if (sampler_fd < 0)
        return fail(error, errno, "cannot create an eventfd: %m");
    supervisor->events[ON_GPU_SAMPLE] = watch(supervisor->base, sampler_fd, EV_READ | EV_PERSIST, 0,
                                              on_gpu_sample, &supervisor->tenants.tenancy);
    return 0;
}

static int start_listening(struct supervisor *supervisor, struct error *error)
{
    /* Signals first: whoever sees the sockets may stop us, and they must then be removed. */
    struct event_base *base = supervisor->base;
    struct event **events = supervisor->events;
    const short on_signal = EV_SIGNAL | EV_PERSIST, on_input = EV_READ | EV_PERSIST;
    events[ON_SIGTERM] = watch(base, SIGTERM, on_signal, 0, on_stop, supervisor);
    events[ON_SIGINT] = watch(base, SIGINT, on_signal, 0, on_stop, supervisor);
    events[ON_SIGCHLD] = watch(base, SIGCHLD, on_signal, 0, on_sigchld, supervisor);
    if (supervisor->options->config_file &&
        !(events[ON_SIGHUP] = watch(base, SIGHUP, on_signal, 0, on_sighup, supervisor)))
        return fail_no_memory(error);
    struct runtime_dir *directory = &supervisor->directory;
    if (runtime_dir_claim(directory, supervisor->options->runtime_dir, error) < 0)
        return error->code;
    events[ON_CLIENT] =
        watch(base, directory->client_socket, on_input, 0, on_connection, supervisor);
    events[ON_ADMIN] = watch(base, directory->admin_socket, on_input, 0, on_connection, supervisor);
    for (int i = 0; i < ON_SIGHUP; i++) {
        if (!events[i])
            return fail_no_memory(error);
    }
    return 0;
}

/* A private daemon: one that a client started. It detaches, and cleans up when it exits. */

/* Returns in a new process, in a session of its own. The calling process exits. */
static int private_detach(struct error *error)
{
    close_descriptors_from(STDERR_FILENO + 1);
    /* So that a launcher that kills a rank's children or process group spares the other ranks. */
    pid_t child = fork();
    if (child < 0)
        return fail(error, errno, "cannot fork: %m");
    if (child > 0)
        _exit(EXIT_SUCCESS);
    if (setsid() < 0 || chdir("/") < 0)
        return fail(error, errno, "cannot detach: %m");
    umask(077);
    struct cpuset all;
    memset(&all, 0xff, sizeof(all));
    sched_setaffinity(0, sizeof(all), all.parts);
    return 0;
}

/* Moves standard error to a log file. The client sees EOF on its pipe, which means "ready". */
static int private_announce_ready(const struct runtime_dir *directory, struct error *error)
{
    AUTO_CLOSE int log =
        openat(directory->fd, LOG_NAME, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0 || dup2(log, STDERR_FILENO) < 0)
        return fail(error, errno, "cannot open %s/" LOG_NAME ": %m", directory->path);
    return 0;
}

/* Removes the directory, unless something was logged. */
static void private_remove_directory(const struct runtime_dir *directory)
{
    struct stat log;
    if (fstatat(directory->fd, LOG_NAME, &log, 0) == 0 && log.st_size == 0 &&
        unlinkat(directory->fd, LOG_NAME, 0) == 0)
        rmdir(directory->path);
}

static int start(struct supervisor *supervisor, struct error *error)
{
    if (assemble(supervisor, error) < 0 || start_listening(supervisor, error) < 0)
        return error->code;
    struct tenancy *tenancy = &supervisor->tenants.tenancy;
    if (supervisor->options->has_delegated_cgroup && delegation_take(&tenancy->delegation, error))
        log_fault(BLAME_SYSTEM, "going on without a cgroup for each user: %s", error->text);
    /* Any user could take the port first, and that must not stop everyone's training. */
    if (exporter_listen(&supervisor->exporter, supervisor->settings.config.metrics_listen, error))
        log_fault(BLAME_SYSTEM, "going on without metrics: %s", error->text);
    on_tenant_idle(tenancy);

    if (supervisor->options->private_daemon)
        return private_announce_ready(&supervisor->directory, error);
    log_line("version " FEEDD_VERSION " is ready in %s", supervisor->directory.path);
    return service_ready(&supervisor->service, supervisor->base, error);
}

static void supervisor_cleanup(struct supervisor *supervisor)
{
    service_stopping(&supervisor->service);
    unwatch(&supervisor->events[ON_CLIENT]);
    unwatch(&supervisor->events[ON_ADMIN]);
    runtime_dir_unlink_sockets(&supervisor->directory);
    pending_connections_cleanup(&supervisor->pending_connections);
    exporter_cleanup(&supervisor->exporter);
    admin_cleanup(&supervisor->admin);
    tenants_stop(&supervisor->tenants);
    delegation_cleanup(&supervisor->tenants.tenancy.delegation);
    if (supervisor->options->private_daemon && supervisor->directory.fd >= 0)
        private_remove_directory(&supervisor->directory);
    runtime_dir_cleanup(&supervisor->directory);
    for (int i = 0; i < EVENTS; i++)
        unwatch(&supervisor->events[i]);
    if (supervisor->base)
        event_base_free(supervisor->base);
    access_cleanup(&supervisor->access);
}

int supervisor_run(const struct options *options, struct error *error)
{
    AUTO(supervisor) struct supervisor supervisor = {options, .directory = RUNTIME_DIR_INIT};
    TAILQ_INIT(&supervisor.tenants.list);
    int result = settings_load(&supervisor.settings, options, error);
    if (result < 0 || options->only_checks_config)
        return result;
    if (options->private_daemon && private_detach(error) < 0)
        return error->code;
    result = start(&supervisor, error);
    /* Another rank's daemon won the race, and will serve ours too. */
    if (result == -EADDRINUSE && options->private_daemon)
        return 0;
    if (result == 0 && event_base_dispatch(supervisor.base) < 0)
        return fail(error, EBADF, "the event loop failed");
    return result;
}
