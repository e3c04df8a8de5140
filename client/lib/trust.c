#include "client/lib/trust.h"

#include <sys/stat.h>

#include "common/kernel_file.h"
#include "proto/socket.h"

static bool is_closed_to_others(const char *directory, uid_t owner, mode_t rights)
{
    struct stat status;
    return lstat(directory, &status) == 0 && S_ISDIR(status.st_mode) &&
           (status.st_uid == owner || status.st_uid == 0) && (status.st_mode & rights) == 0;
}

/* In a user namespace root appears unmapped, but only root can listen in SYSTEM_RUNTIME_DIR. */
static bool is_roots_place(const char *directory, uid_t unmapped)
{
    struct stat parent;
    return strcmp(directory, SYSTEM_RUNTIME_DIR) == 0 &&
           is_closed_to_others(directory, unmapped, S_IWGRP | S_IWOTH) &&
           stat(SYSTEM_RUNTIME_DIR "/..", &parent) == 0 &&
           (parent.st_uid != unmapped || (parent.st_mode & (S_IWGRP | S_IWOTH)) == 0);
}

int trust_daemon(int fd, const char *directory, struct error *error)
{
    struct ucred daemon = {.uid = (uid_t)-1};
    if (socket_peer(fd, &daemon) < 0)
        return fail(error, EACCES, "cannot tell whose feedd daemon that is");
    if (daemon.uid == 0)
        return 0;
    if (daemon.uid != find_unmapped_uid())
        return daemon.uid == geteuid()
                   ? 0
                   : fail(error, EACCES,
                          "that feedd daemon belongs to uid %u: use your own or root's",
                          daemon.uid);
    /* If our uid is unmapped too, then being let into an owner-only folder proves it is ours. */
    if (is_roots_place(directory, daemon.uid) ||
        (daemon.uid == geteuid() && is_closed_to_others(directory, daemon.uid, S_IRWXG | S_IRWXO)))
        return 0;
    return fail(error, EACCES,
                "the feedd daemon in %s belongs to someone outside this user namespace: mount "
                "root's at " SYSTEM_RUNTIME_DIR ", or unset FEEDD_RUNTIME_DIR",
                directory);
}
