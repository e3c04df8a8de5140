#include "proto/socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/un.h>

#include "common/cleanup.h"

typedef int (*address_call)(int fd, const struct sockaddr_un *address);

static int open_socket(const char *directory, const char *name, address_call call)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int room = sizeof(address.sun_path);
    AUTO_CLOSE int directory_fd = -1;
    if (snprintf(address.sun_path, room, "%s/%s", directory, name) >= room) {
        directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory_fd < 0)
            return -errno;
        snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", directory_fd, name);
    }

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || call(fd, &address) < 0)
        return -errno;
    return take_fd(&fd);
}

static int connect_to(int fd, const struct sockaddr_un *address)
{
    return connect(fd, (const struct sockaddr *)address, sizeof(*address));
}

static int listen_at(int fd, const struct sockaddr_un *address)
{
    if (bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0)
        return -1;
    return listen(fd, SOMAXCONN);
}

int socket_connect(const char *directory, const char *name)
{
    return open_socket(directory, name, connect_to);
}

int socket_listen(const char *directory, const char *name)
{
    return open_socket(directory, name, listen_at);
}

int socket_peer(int fd, struct ucred *peer)
{
    socklen_t size = sizeof(*peer);
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) < 0 ? -errno : 0;
}
