#include "supervisor/runtime_dir.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "proto/socket.h"
#include "supervisor/service.h"

static int listen_in(const struct runtime_dir *directory, const char *name, int *fd,
                     struct error *error)
{
    /* We hold the lock, so a socket that is here is a dead daemon's, or a service manager's. */
    AUTO_CLOSE int knock = socket_connect(directory->path, name);
    if (knock >= 0 || knock == -EAGAIN)
        return fail(error, EADDRINUSE, "another feedd, or systemd for one, is listening in %s",
                    directory->path);
    unlinkat(directory->fd, name, 0);
    int result = socket_listen(directory->path, name);
    if (result < 0)
        return fail(error, -result, "cannot listen on %s/%s: %s", directory->path, name,
                    strerror(-result));
    *fd = result;
    /* Anyone may connect, so that a refused user is told why. */
    fchmodat(directory->fd, name, 0666, 0);
    return 0;
}

int runtime_dir_claim(struct runtime_dir *directory, const char *path, struct error *error)
{
    /* Not readable by others, who could otherwise take the lock and keep us from starting. */
    if (mkdir(path, 0711) < 0 && errno != EEXIST)
        return fail(error, errno, "cannot create %s: %m (choose another with --runtime-dir)", path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A private daemon removes its directory as it leaves, and may have done so just now. */
    if (fd < 0)
        return fail(error, errno == ENOENT ? EADDRINUSE : errno, "cannot open %s: %m", path);
    /* The lock also tells systemd-tmpfiles to leave a long-lived daemon's sockets alone. */
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? fail(error, EADDRINUSE, "another feedd is running in %s", path)
                   : fail(error, errno, "cannot lock %s: %m", path);
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_nlink == 0)
        return fail(error, EADDRINUSE, "another feedd has just removed %s", path);

    directory->path = path;
    directory->fd = take_fd(&fd);
    int result = service_take_sockets(directory->fd, &directory->client_socket,
                                      &directory->admin_socket, error);
    directory->is_activated = result > 0;
    if (result != 0)
        return result < 0 ? result : 0;
    result = listen_in(directory, ADMIN_SOCKET, &directory->admin_socket, error);
    return result < 0 ? result
                      : listen_in(directory, CLIENT_SOCKET, &directory->client_socket, error);
}

void runtime_dir_unlink_sockets(struct runtime_dir *directory)
{
    if (directory->client_socket >= 0 && !directory->is_activated)
        unlinkat(directory->fd, CLIENT_SOCKET, 0);
    if (directory->admin_socket >= 0 && !directory->is_activated)
        unlinkat(directory->fd, ADMIN_SOCKET, 0);
    close_fd(&directory->client_socket);
    close_fd(&directory->admin_socket);
}

void runtime_dir_cleanup(struct runtime_dir *directory)
{
    runtime_dir_unlink_sockets(directory);
    close_fd(&directory->fd);
}
