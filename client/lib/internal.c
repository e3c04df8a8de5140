#include "client/lib/internal.h"

#include <fcntl.h>

#include "client/lib/boundary.h"
#include "client/lib/program.h"
#include "client/lib/recovery.h"
#include "common/util.h"
#include "proto/socket.h"

#define MAX_REPLY_SIZE (64 * MIB)

static struct wait_limit timeout_of(const struct daemon_request *request)
{
    return (struct wait_limit){request->timeout_seconds, request->interrupted, request->context,
                               awake_ns()};
}

/* Takes `fd`. Sends the request, with our root directory or without, and waits for the reply. */
static int exchange(int fd, bool with_root, const struct daemon_request *request,
                    struct wait_limit *timeout, Wire__Message **reply, struct error *error)
{
    AUTO(channel) struct channel *channel = channel_new(fd, MAX_REPLY_SIZE);
    AUTO_CLOSE int root_fd = with_root ? open("/", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (with_root && root_fd < 0)
        return fail(error, errno, "cannot open the root directory: %m");
    if (!channel || channel_send(channel, request->message, take_fd(&root_fd)) == -ENOMEM)
        return fail_no_memory(error);
    AUTO_CLOSE int unused = -1;
    if (wait_limit_receive(timeout, channel, "the daemon's answer", reply, &unused, error) < 0)
        return error->code;
    if ((*reply)->body_case != request->reply_type)
        return fail(error, EPROTO, "the daemon answered something that was not asked");
    return 0;
}

int client_ask_supervisor(const char *directory, const struct daemon_request *request,
                          Wire__Message **reply, struct error *error)
{
    struct wait_limit timeout = timeout_of(request);
    int fd = discover_admin_socket(directory, &timeout, error);
    if (fd < 0)
        return fd;
    /* Only a root daemon needs our root directory, and no other is trusted with it. */
    struct ucred daemon;
    bool is_roots = socket_peer(fd, &daemon) == 0 && daemon.uid == 0;
    return exchange(fd, is_roots, request, &timeout, reply, error);
}

int client_ask_engine(const struct daemon_request *request, Wire__Message **reply,
                      struct error *error)
{
    struct wait_limit timeout = timeout_of(request);
    int fd = discover_client_socket(&timeout, error);
    return fd < 0 ? fd : exchange(fd, true, request, &timeout, reply, error);
}

int client_describe(const struct feedd_options *options, Wire__Message **reply, struct error *error)
{
    AUTO(link) struct link link = LINK_INIT;
    link.describe_only = true;
    if (recovery_open(&(struct recovery){.link = &link}, options, error) < 0)
        return error->code;
    *reply = TAKE(link.opened);
    return 0;
}

int client_warm(const struct feedd_options *options, struct error *error)
{
    AUTO(link) struct link link = LINK_INIT;
    link.describe_only = link.warm = true;
    return recovery_open(&(struct recovery){.link = &link}, options, error);
}

bool client_find_daemon(char program[PATH_MAX])
{
    return program_find("feedd", program);
}

int client_set_error(const struct error *error)
{
    return publish(error);
}
