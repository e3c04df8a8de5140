#include "supervisor/private.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/descriptors.h"
#include "common/cleanup.h"
#include "common/cpuset.h"

#define LOG_NAME "feedd.log"

int private_detach(struct error *error)
{
    close_descriptors_above(STDERR_FILENO);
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

int private_announce_ready(const struct runtime_dir *directory, struct error *error)
{
    AUTO_CLOSE int log =
        openat(directory->fd, LOG_NAME, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0 || dup2(log, STDERR_FILENO) < 0)
        return fail(error, errno, "cannot open %s/" LOG_NAME ": %m", directory->path);
    return 0;
}

void private_remove_directory(const struct runtime_dir *directory)
{
    struct stat log;
    if (fstatat(directory->fd, LOG_NAME, &log, 0) == 0 && log.st_size == 0 &&
        unlinkat(directory->fd, LOG_NAME, 0) == 0)
        rmdir(directory->path);
}
