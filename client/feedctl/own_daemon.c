#include "client/feedctl/own_daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "client/feedctl/feedctl.h"
#include "client/lib/internal.h"
#include "common/awake.h"
#include "common/kernel_file.h"
#include "common/util.h"

#define START_TIMEOUT_NS (30 * NS_PER_S)

int own_daemon_prepare(struct own_daemon *daemon, const char *name, struct error *error)
{
    const char *scratch = getenv("TMPDIR");
    snprintf(daemon->directory, sizeof(daemon->directory), "%s/%s-XXXXXX",
             scratch && *scratch ? scratch : "/tmp", name);
    if (!mkdtemp(daemon->directory)) {
        fail(error, errno, "cannot create %s: %m", daemon->directory);
        daemon->directory[0] = '\0';
        return error->code;
    }
    return setenv("FEEDD_RUNTIME_DIR", daemon->directory, 1) < 0 ? fail_no_memory(error) : 0;
}

static int write_config(const char *path, const char *settings, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || dprintf(fd, "[daemon]\n%s\n", settings) < 0)
        return fail(error, errno, "cannot write %s: %m", path);
    return 0;
}

static int spawn(struct own_daemon *daemon, char *config, const char *log, struct error *error)
{
    char program[PATH_MAX];
    if (!client_find_daemon(program))
        return fail(error, ENOENT,
                    "cannot start feedd: it is neither beside feedctl nor on the PATH");
    /* It exits by itself if we are killed. */
    char *argv[] = {
        program, "--runtime-dir", daemon->directory, "--config", config, "--idle-exit", "120",
        NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    int errnum = posix_spawn(&daemon->pid, program, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return errnum ? fail(error, errnum, "cannot start %s: %s", program, strerror(errnum)) : 0;
}

static int await_answer(struct own_daemon *daemon, const char *log, struct error *error)
{
    for (uint64_t began = awake_ns();; usleep(5000)) {
        AUTO(wire_message) Wire__Message *status = NULL;
        int result = query_status(daemon->directory, &status, error);
        if (result == 0 || awake_ns() - began > START_TIMEOUT_NS)
            return result;
        if (waitpid(daemon->pid, NULL, WNOHANG) > 0) {
            char said[512];
            daemon->pid = 0;
            kernel_file_read(log, said, sizeof(said));
            return fail(error, ENOEXEC, "the daemon did not start: %.*s", (int)strcspn(said, "\n"),
                        said);
        }
    }
}

static void own_daemon_stop(struct own_daemon *daemon)
{
    if (daemon->pid <= 0)
        return;
    kill(daemon->pid, SIGTERM);
    while (waitpid(daemon->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    daemon->pid = 0;
}

int own_daemon_start(struct own_daemon *daemon, const char *settings, const struct cpuset *cpus,
                     struct error *error)
{
    own_daemon_stop(daemon);
    char config[PATH_MAX], log[PATH_MAX];
    snprintf(config, sizeof(config), "%s/feedd.conf", daemon->directory);
    snprintf(log, sizeof(log), "%s/feedd.log", daemon->directory);
    if (write_config(config, settings, error) < 0)
        return error->code;

    /* posix_spawn() cannot set an affinity, but the child inherits ours. */
    struct cpuset ours = {0};
    cpuset_add_affinity(&ours, 0);
    if (cpus && sched_setaffinity(0, sizeof(*cpus), cpus->parts) < 0)
        return fail(error, errno, "cannot choose the daemon's CPUs: %m");
    int result = spawn(daemon, config, log, error);
    if (cpus)
        sched_setaffinity(0, sizeof(ours), ours.parts);
    return result ?: await_answer(daemon, log, error);
}

int own_daemon_kill_engine(const struct own_daemon *daemon, struct error *error)
{
    AUTO(wire_message) Wire__Message *reply = NULL;
    if (query_status(daemon->directory, &reply, error) < 0)
        return error->code;
    const Wire__Status *status = reply->status;
    if (status->n_engines != 1 || status->engines[0]->pid == 0 ||
        kill((pid_t)status->engines[0]->pid, SIGKILL) < 0)
        return fail(error, ESRCH, "found no engine to kill");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

void own_daemon_cleanup(struct own_daemon *daemon)
{
    own_daemon_stop(daemon);
    if (daemon->directory[0])
        nftw(daemon->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    daemon->directory[0] = '\0';
}
