#include "client/lib/program.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/cleanup.h"
#include "common/util.h"

/* Where programs are, from the library's folder: in the Python package, and in a prefix. */
static const char *const program_folders[] = {"bin", BINDIR_FROM_LIBDIR};

static bool try_program(char *path, const char *directory, size_t length, const char *name)
{
    char candidate[PATH_MAX];
    struct stat status;
    return snprintf(candidate, PATH_MAX, "%.*s/%s", (int)length, directory, name) < PATH_MAX &&
           stat(candidate, &status) == 0 && S_ISREG(status.st_mode) &&
           access(candidate, X_OK) == 0 && realpath(candidate, path);
}

static bool try_beside_executable(char *path, const char *name)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    return self && try_program(path, self, strrchr(self, '/') - self, name);
}

bool program_find(const char *name, char path[PATH_MAX])
{
    Dl_info library = {0}, executable;
    const char *slash = dladdr(program_folders, &library) ? strrchr(library.dli_fname, '/') : NULL;
    /* feedctl has the library built in, and may be run from a venv that is not active. */
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    bool is_built_in = dladdr((void *)getauxval(AT_ENTRY), &executable) &&
                       executable.dli_fbase == library.dli_fbase;
    if (is_built_in && try_beside_executable(path, name))
        return true;
    for (size_t i = 0; slash && i < ARRAY_SIZE(program_folders); i++) {
        char relative[PATH_MAX];
        snprintf(relative, sizeof(relative), "%s/%s", program_folders[i], name);
        if (try_program(path, library.dli_fname, slash - library.dli_fname, relative))
            return true;
    }
    for (const char *folders = getenv("PATH"); folders && *folders; folders += *folders == ':') {
        size_t length = strcspn(folders, ":");
        if (*folders == '/' && try_program(path, folders, length, name))
            return true;
        folders += length;
    }
    return try_beside_executable(path, name);
}

/*
 * A descriptor may itself be below PROGRAM_DESCRIPTORS, and be overwritten before its turn. So each
 * is placed from a copy above that, which the caller closes. Returns an errno.
 */
static int place_descriptors(posix_spawn_file_actions_t *actions, const int *fds, int *copies)
{
    int errnum = 0;
    for (int fd = 0; errnum == 0 && fd < PROGRAM_DESCRIPTORS; fd++) {
        if (fds[fd] < 0)
            errnum = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
        else if ((copies[fd] = fcntl(fds[fd], F_DUPFD_CLOEXEC, PROGRAM_DESCRIPTORS)) < 0)
            errnum = errno;
        else
            errnum = posix_spawn_file_actions_adddup2(actions, copies[fd], fd);
    }
    return errnum;
}

pid_t program_spawn(const struct program_start *start, struct error *error)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int copies[PROGRAM_DESCRIPTORS] = {-1, -1, -1, -1};
    const char *path = start->argv[0];
    pid_t pid = 0;
    int errnum = place_descriptors(&actions, start->fds, copies);
    if (errnum == 0)
        errnum = posix_spawn(&pid, path, &actions, &attributes, start->argv, start->environment);
    for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
        close_fd(&copies[i]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return errnum ? fail(error, ENOEXEC, "cannot start %s: %s", path, strerror(errnum)) : pid;
}

int program_reap(pid_t pid)
{
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}
