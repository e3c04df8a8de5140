#include "client/lib/discover.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "client/lib/private_daemon.h"
#include "client/lib/trust.h"
#include "common/awake.h"
#include "common/text.h"
#include "proto/socket.h"

/* An exiting daemon keeps its directory locked for a few seconds at most. */
#define START_TIMEOUT_NS (20 * NS_PER_S)
#define RESPAWN_INTERVAL_NS (100 * NS_PER_MS)

/* How long the system's daemon may take to restart, before a private one takes its place. */
#define GRACE_SECONDS 10

static bool is_absent(int result)
{
    return result == -ECONNREFUSED;
}

/* Fails with -ECONNREFUSED if no daemon is there, and with -EAGAIN if it is too busy. */
static int try_in(const char *directory, const char *name, struct error *error)
{
    int fd = socket_connect(directory, name);
    if (fd == -EAGAIN)
        return fail(error, EAGAIN, "the daemon to accept a connection");
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return fail(error, ECONNREFUSED, "no feedd daemon is running in %s", directory);
    if (fd < 0)
        return fail(error, ENOTCONN, "cannot connect to %s/%s: %s", directory, name, strerror(-fd));
    return fd;
}

static int try_trusted(const char *directory, struct error *error)
{
    AUTO_CLOSE int fd = try_in(directory, CLIENT_SOCKET, error);
    if (fd >= 0 && trust_daemon(fd, directory, error) < 0)
        return error->code;
    return take_fd(&fd);
}

static int connect_in(const char *directory, const char *name, struct wait_limit *wait_limit,
                      struct error *error)
{
    int fd;
    while ((fd = try_in(directory, name, error)) == -EAGAIN) {
        struct error awaited = *error;
        if (wait_limit_wait(wait_limit, -1, 0, awaited.text, error) < 0)
            return error->code;
    }
    return fd;
}

static const char *chosen_directory(void)
{
    const char *directory = getenv("FEEDD_RUNTIME_DIR");
    return directory && *directory ? directory : NULL;
}

/* Collects a starting daemon's standard error. Closes the pipe at end of file. */
static void read_output(int *pipe, char *output, size_t size)
{
    size_t used = strlen(output);
    ssize_t count = read(*pipe, output + used, size - used - 1);
    if (count > 0)
        output[used + count] = '\0';
    else if (count == 0 || errno != EAGAIN)
        close_fd(pipe);
}

static int try_private(struct discovery *discovery, struct error *error)
{
    struct private_daemon daemon;
    if (private_daemon_locate(&daemon, error) < 0)
        return error->code;
    int fd = try_trusted(daemon.directory, error);
    if (!is_absent(fd))
        return fd;
    struct launch *launch = &discovery->launch;
    if (launch->pipe >= 0)
        read_output(&launch->pipe, launch->output, sizeof(launch->output));
    if (launch->pipe < 0 && launch->output[0])
        return fail(error, ENOEXEC, "the daemon did not start: %.*s",
                    (int)strcspn(launch->output, "\n"), launch->output);
    uint64_t now = awake_ns();
    launch->first_ns = launch->first_ns ?: now;
    if (now - launch->first_ns > START_TIMEOUT_NS)
        return fail(error, ETIMEDOUT, "the daemon in %s did not start", daemon.directory);
    if (launch->pipe < 0 && now >= launch->next_ns) {
        if ((launch->pipe = private_daemon_spawn(&daemon, error)) < 0)
            return launch->pipe;
        launch->next_ns = now + RESPAWN_INTERVAL_NS;
    }
    return fail(error, EAGAIN, "the daemon to start");
}

static int await_return(const char *directory, struct error *error)
{
    return fail(error, EAGAIN, "the feedd daemon in %s to come back", directory);
}

static int try_chosen(const struct discovery *discovery, struct error *error)
{
    int fd = try_trusted(discovery->chosen, error);
    if (!is_absent(fd))
        return fd;
    if (discovery->was_served)
        return await_return(discovery->chosen, error);
    return fail(error, ECONNREFUSED,
                "no feedd daemon is running in %s: start one there, or unset FEEDD_RUNTIME_DIR to "
                "have one started for you",
                discovery->chosen);
}

static int try_usual_places(struct discovery *discovery, struct error *error)
{
    int fd = try_trusted(SYSTEM_RUNTIME_DIR, error);
    discovery->found_system |= fd >= 0;
    if (!is_absent(fd) && fd != -EACCES)
        return fd;
    bool may_return = discovery->was_served && discovery->found_system;
    if (may_return && awake_ns() - discovery->began_ns < discovery->grace_ns)
        return await_return(SYSTEM_RUNTIME_DIR, error);
    fd = try_private(discovery, error);
    discovery->found_system &= fd < 0;
    return fd < 0 && may_return ? await_return(SYSTEM_RUNTIME_DIR, error) : fd;
}

int discovery_init(struct discovery *discovery, double timeout_seconds, struct error *error)
{
    double grace = timeout_seconds > 0 ? MIN(timeout_seconds / 2, GRACE_SECONDS) : GRACE_SECONDS;
    discovery->grace_ns = (uint64_t)(grace * NS_PER_S);
    const char *chosen = chosen_directory();
    if (!chosen)
        return 0;
    /* Resolve a relative path now, since the working directory may change before a reconnect. */
    discovery->chosen = (*chosen == '/' ? NULL : realpath(chosen, NULL)) ?: strdup(chosen);
    return discovery->chosen ? 0 : fail_no_memory(error);
}

static void end_search(struct discovery *discovery)
{
    close_fd(&discovery->launch.pipe);
    discovery->launch = (struct launch){.pipe = -1};
    discovery->began_ns = 0;
}

void discovery_cleanup(struct discovery *discovery)
{
    end_search(discovery);
    free(TAKE(discovery->chosen));
}

int discovery_try(struct discovery *discovery, struct error *error)
{
    discovery->began_ns = discovery->began_ns ?: awake_ns();
    int fd = discovery->chosen ? try_chosen(discovery, error) : try_usual_places(discovery, error);
    if (fd != -EAGAIN)
        end_search(discovery);
    return fd;
}

int discover_client_socket(struct wait_limit *wait_limit, struct error *error)
{
    AUTO(discovery) struct discovery discovery = DISCOVERY_INIT;
    if (discovery_init(&discovery, wait_limit->seconds, error) < 0)
        return error->code;
    int fd;
    while ((fd = discovery_try(&discovery, error)) == -EAGAIN) {
        if (wait_limit_wait(wait_limit, -1, 0, "the daemon", error) < 0)
            return error->code;
    }
    return fd;
}

/* An operator's shell is outside the batch job, so use the only private daemon that runs. */
static int connect_only_private(const char *parent, struct wait_limit *wait_limit,
                                struct error *error)
{
    AUTO_FREE char *pattern = text_format("%s/*", parent);
    glob_t directories = {0};
    if (pattern)
        glob(pattern, 0, NULL, &directories);
    AUTO_CLOSE int found = -1;
    char running[768] = "";
    size_t count = 0;
    for (size_t i = 0; i < directories.gl_pathc; i++) {
        int fd = connect_in(directories.gl_pathv[i], ADMIN_SOCKET, wait_limit, error);
        if (fd < 0)
            continue;
        close_fd(&found);
        found = fd;
        size_t used = strlen(running);
        snprintf(running + used, sizeof(running) - used, " %s", directories.gl_pathv[i]);
        count++;
    }
    globfree(&directories);
    if (count == 0)
        return fail(error, ECONNREFUSED, "no feedd daemon is running");
    if (count > 1)
        return fail(error, EINVAL, "%zu daemons are running; choose one with --runtime-dir:%s",
                    count, running);
    return take_fd(&found);
}

int discover_admin_socket(const char *directory, struct wait_limit *wait_limit, struct error *error)
{
    wait_limit_renew(wait_limit);
    if (directory || (directory = chosen_directory()))
        return connect_in(directory, ADMIN_SOCKET, wait_limit, error);
    int fd = connect_in(SYSTEM_RUNTIME_DIR, ADMIN_SOCKET, wait_limit, error);
    if (!is_absent(fd))
        return fd;

    struct private_daemon daemon;
    int located = private_daemon_locate(&daemon, error);
    if (located == -EACCES)
        return located;
    if (located == 0)
        fd = connect_in(daemon.directory, ADMIN_SOCKET, wait_limit, error);
    return is_absent(fd) ? connect_only_private(daemon.parent, wait_limit, error) : fd;
}
