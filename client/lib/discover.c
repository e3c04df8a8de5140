#include "client/lib/discover.h"

#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "client/lib/private_daemon.h"
#include "common/text.h"
#include "common/util.h"
#include "proto/socket.h"

/* A daemon that is on its way out holds its directory for a few seconds at most. */
#define START_TIMEOUT_NS (20 * NS_PER_S)
#define RESPAWN_INTERVAL_NS (100 * NS_PER_MS)

static bool is_absent(int result)
{
    return result == -ECONNREFUSED;
}

/* Fails with -ECONNREFUSED if no daemon is there. */
static int connect_in(const char *directory, const char *name, struct patience *patience,
                      struct error *error)
{
    AUTO_CLOSE int fd = -1;
    while ((fd = socket_connect(directory, name)) == -EAGAIN) {
        if (patience_wait(patience, -1, 0, "the daemon to accept a connection", error) < 0)
            return error->code;
    }
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return fail(error, ECONNREFUSED, "no feedd daemon is running in %s", directory);
    if (fd < 0)
        return fail(error, ENOTCONN, "cannot connect to %s/%s: %s", directory, name, strerror(-fd));
    return take_fd(&fd);
}

static const char *chosen_directory(void)
{
    const char *directory = getenv("FEEDD_RUNTIME_DIR");
    return directory && *directory ? directory : NULL;
}

/* Reads what a starting daemon says. Closes the pipe at its end. */
static void read_output(int *pipe, char *output, size_t size)
{
    size_t used = strlen(output);
    ssize_t count = read(*pipe, output + used, size - used - 1);
    if (count > 0)
        output[used + count] = '\0';
    else if (count == 0 || errno != EAGAIN)
        close_fd(pipe);
}

static int connect_private(struct patience *patience, struct error *error)
{
    struct private_daemon daemon;
    if (private_daemon_locate(&daemon, error) < 0)
        return error->code;
    AUTO_CLOSE int pipe = -1;
    char output[512] = "";
    for (uint64_t began = now_ns(), next_spawn = 0; now_ns() - began < START_TIMEOUT_NS;) {
        int fd = connect_in(daemon.directory, CLIENT_SOCKET, patience, error);
        if (!is_absent(fd))
            return fd;
        if (pipe < 0 && output[0])
            return fail(error, ENOEXEC, "the daemon did not start: %.*s",
                        (int)strcspn(output, "\n"), output);
        if (pipe < 0 && now_ns() >= next_spawn) {
            if ((pipe = private_daemon_spawn(&daemon, error)) < 0)
                return pipe;
            next_spawn = now_ns() + RESPAWN_INTERVAL_NS;
        }
        if (patience_wait(patience, pipe, POLLIN, "the daemon to start", error) < 0)
            return error->code;
        if (pipe >= 0)
            read_output(&pipe, output, sizeof(output));
    }
    return fail(error, ETIMEDOUT, "the daemon in %s did not start", daemon.directory);
}

static int connect_anywhere(struct patience *patience, struct error *error)
{
    if (chosen_directory()) {
        int fd = connect_in(chosen_directory(), CLIENT_SOCKET, patience, error);
        if (is_absent(fd))
            return fail(error, ECONNREFUSED,
                        "no feedd daemon is running in %s: start one there, or unset "
                        "FEEDD_RUNTIME_DIR to have one started for you",
                        chosen_directory());
        return fd;
    }
    int fd = connect_in(SYSTEM_RUNTIME_DIR, CLIENT_SOCKET, patience, error);
    return is_absent(fd) ? connect_private(patience, error) : fd;
}

int discover_client_socket(struct patience *patience, struct error *error)
{
    patience_renew(patience);
    AUTO_CLOSE int fd = connect_anywhere(patience, error);
    if (fd < 0)
        return fd;
    /* It is about to be given our root directory, and to write our training data. */
    struct ucred daemon = {.uid = (uid_t)-1};
    if (socket_peer(fd, &daemon) < 0 || (daemon.uid != 0 && daemon.uid != geteuid()))
        return fail(error, EACCES, "that feedd daemon belongs to uid %u: use your own or root's",
                    daemon.uid);
    return take_fd(&fd);
}

/* An operator's shell is outside the batch job, but can still mean only one daemon. */
static int connect_only_private(const char *parent, struct patience *patience, struct error *error)
{
    AUTO_FREE char *pattern = text_format("%s/*", parent);
    glob_t directories = {0};
    if (pattern)
        glob(pattern, 0, NULL, &directories);
    AUTO_CLOSE int found = -1;
    char running[768] = "";
    size_t count = 0;
    for (size_t i = 0; i < directories.gl_pathc; i++) {
        int fd = connect_in(directories.gl_pathv[i], ADMIN_SOCKET, patience, error);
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

int discover_admin_socket(const char *directory, struct patience *patience, struct error *error)
{
    patience_renew(patience);
    if (directory || (directory = chosen_directory()))
        return connect_in(directory, ADMIN_SOCKET, patience, error);
    int fd = connect_in(SYSTEM_RUNTIME_DIR, ADMIN_SOCKET, patience, error);
    if (!is_absent(fd))
        return fd;

    struct private_daemon daemon;
    int located = private_daemon_locate(&daemon, error);
    if (located == -EACCES)
        return located;
    if (located == 0)
        fd = connect_in(daemon.directory, ADMIN_SOCKET, patience, error);
    return is_absent(fd) ? connect_only_private(daemon.parent, patience, error) : fd;
}
