#include "supervisor/service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/log.h"
#include "base/peer.h"
#include "common/cleanup.h"
#include "common/dynamic.h"
#include "common/util.h"
#include "proto/socket.h"

#define LIBSYSTEMD "libsystemd.so.0"
#define FIRST_PASSED_FD 3
#define PINGS_PER_WATCHDOG_PERIOD 4

static struct {
    int (*listen_fds)(int unset_environment);
    int (*notify)(int unset_environment, const char *state);
    int (*watchdog_enabled)(int unset_environment, uint64_t *microseconds);
} systemd;

static int load_libsystemd(struct error *error)
{
    static const struct dynamic_symbol symbols[] = {
        {"sd_listen_fds", &systemd.listen_fds},
        {"sd_notify", &systemd.notify},
        {"sd_watchdog_enabled", &systemd.watchdog_enabled},
    };
    void *library = dlopen(LIBSYSTEMD, RTLD_NOW);
    const char *missing =
        library ? dynamic_bind(library, symbols, ARRAY_SIZE(symbols)) : LIBSYSTEMD;
    return missing ? fail(error, ENOENT, "cannot talk to the service manager without %s", missing)
                   : 0;
}

/* Compares inodes, since a path can be spelt in many ways. */
static bool listens_at(int fd, int directory_fd, const char *name)
{
    struct sockaddr_un address = {0};
    socklen_t address_size = sizeof(address) - 1, size = sizeof(int);
    int type = 0, is_listening = 0;
    struct stat bound, wanted;
    return getsockname(fd, (struct sockaddr *)&address, &address_size) == 0 &&
           address.sun_family == AF_UNIX &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM &&
           getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &size) == 0 && is_listening &&
           stat(address.sun_path, &bound) == 0 && fstatat(directory_fd, name, &wanted, 0) == 0 &&
           bound.st_dev == wanted.st_dev && bound.st_ino == wanted.st_ino;
}

static int find_socket(int count, int directory_fd, const char *name, struct error *error)
{
    for (int fd = FIRST_PASSED_FD; fd < FIRST_PASSED_FD + count; fd++) {
        if (!listens_at(fd, directory_fd, name))
            continue;
        if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
            return fail(error, errno, "cannot use the service manager's %s: %m", name);
        return fd;
    }
    return fail(error, EINVAL,
                "the service manager passed no %s of the runtime directory: the socket unit's "
                "ListenStream= must agree with --runtime-dir",
                name);
}

/* The variables may be left over from a service that is our ancestor. */
static bool were_sockets_passed(void)
{
    const char *pid = getenv("LISTEN_PID");
    return pid && strtol(pid, NULL, 10) == getpid();
}

int service_take_sockets(int directory_fd, int *client_socket, int *admin_socket,
                         struct error *error)
{
    if (!were_sockets_passed())
        return 0;
    if (load_libsystemd(error) < 0)
        return error->code;
    /* also unsets the variables, which engines must not see */
    int count = systemd.listen_fds(true);
    if (count < 0)
        return fail(error, -count, "cannot take the service manager's sockets: %s",
                    strerror(-count));
    if (count == 0)
        return 0;
    if (count > 2)
        return fail(error, EINVAL, "the service manager passed %d sockets, and feedd has 2", count);
    int client = find_socket(count, directory_fd, CLIENT_SOCKET, error);
    int admin = client < 0 ? client : find_socket(count, directory_fd, ADMIN_SOCKET, error);
    if (admin < 0)
        return admin;
    *client_socket = client;
    *admin_socket = admin;
    return 1;
}

static void notify(const char *state)
{
    int result = systemd.notify(false, state);
    if (result < 0)
        log_fault(BLAME_SYSTEM, "cannot notify the service manager: %s", strerror(-result));
}

static void on_watchdog(evutil_socket_t fd, short what, void *argument)
{
    notify("WATCHDOG=1");
}

int service_ready(struct service *service, struct event_base *base, struct error *error)
{
    if (!getenv("NOTIFY_SOCKET"))
        return 0;
    /* Container runtimes set the variable too, in images that may lack the library. */
    struct error missing;
    if (load_libsystemd(&missing) < 0) {
        log_line("%s", missing.text);
        return 0;
    }
    uint64_t microseconds;
    if (systemd.watchdog_enabled(true, &microseconds) > 0) {
        double seconds = (double)microseconds / 1e6 / PINGS_PER_WATCHDOG_PERIOD;
        if (!(service->watchdog = watch(base, -1, EV_PERSIST, seconds, on_watchdog, NULL)))
            return fail_no_memory(error);
    }
    service->is_ready = true;
    notify("READY=1");
    return 0;
}

void service_reloading(const struct service *service)
{
    /* With the time, a manager can tell its own reload from an earlier one. */
    char state[64];
    snprintf(state, sizeof(state), "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_ns() / 1000);
    if (service->is_ready)
        notify(state);
}

void service_reloaded(const struct service *service)
{
    if (service->is_ready)
        notify("READY=1");
}

void service_stopping(struct service *service)
{
    unwatch(&service->watchdog);
    if (service->is_ready)
        notify("STOPPING=1");
    service->is_ready = false;
}
