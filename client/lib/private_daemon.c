#include "client/lib/private_daemon.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "client/lib/program.h"
#include "common/cache_dir.h"
#include "common/cleanup.h"
#include "common/util.h"

/* The daemon inherits only these, since the rest of the environment belongs to one rank. */
static const char *const inherited_variables[] = {
    "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "TSAN_OPTIONS=", "UBSAN_OPTIONS="};

const char *batch_job_id(void)
{
    static const char *const names[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *id = getenv(names[i]);
        if (id && *id)
            return id;
    }
    return "";
}

/* Whoever could write here could stand in for the daemon, and be handed our root directory. */
static bool make_own_directory(const char *path)
{
    struct stat status;
    return (mkdir(path, 0700) == 0 || errno == EEXIST) && lstat(path, &status) == 0 &&
           S_ISDIR(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & 077) == 0;
}

static bool find_parent(char *parent)
{
    /* Not $XDG_RUNTIME_DIR first: it is removed at logout, while a run goes on. */
    const char *const bases[] = {"/tmp", "/dev/shm", getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR")};
    for (size_t i = 0; i < ARRAY_SIZE(bases); i++) {
        if (bases[i] && *bases[i] == '/' &&
            snprintf(parent, PATH_MAX, "%s/feedd-%u", bases[i], geteuid()) < PATH_MAX &&
            make_own_directory(parent))
            return true;
    }
    return false;
}

/* FNV-1a. */
static void hash_bytes(uint64_t *hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a number's bytes */
        *hash = (*hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    }
}

static uint64_t identity(const char *program)
{
    struct stat build = {0}, mounts = {0};
    stat(program, &build);
    stat("/proc/self/ns/mnt", &mounts);
    const uint64_t numbers[] = {build.st_ino,          build.st_size, build.st_mtim.tv_sec,
                                build.st_mtim.tv_nsec, mounts.st_ino, getegid()};
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    hash_bytes(&hash, numbers, sizeof(numbers));
    hash_bytes(&hash, batch_job_id(), strlen(batch_job_id()));

    /* Slurm confines a daemon to the CPUs of the step that started it, and ends it with that. */
    const char *step = getenv("SLURM_STEP_ID") ?: "";
    hash_bytes(&hash, "/", 1);
    hash_bytes(&hash, step, strlen(step));

    /* A daemon from before `newgrp` could not open what the new group may. */
    gid_t groups[1024];
    int group_count = getgroups(ARRAY_SIZE(groups), groups);
    hash_bytes(&hash, groups, MAX(group_count, 0) * sizeof(*groups));

    /* Nodes may share the directory. */
    char boot[64];
    AUTO_CLOSE int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, boot, sizeof(boot));
    hash_bytes(&hash, boot, MAX(size, 0));
    return hash;
}

int private_daemon_locate(struct private_daemon *daemon, struct error *error)
{
    if (!find_parent(daemon->parent))
        return fail(error, EACCES,
                    "cannot make a directory of our own for the daemon in /tmp, /dev/shm, "
                    "$XDG_RUNTIME_DIR or $TMPDIR");
    if (!program_find("feedd", daemon->program))
        return fail(error, ENOENT,
                    "no feedd daemon is running, and the feedd program is neither beside the "
                    "library nor on the PATH");
    snprintf(daemon->directory, sizeof(daemon->directory), "%s/%016" PRIx64, daemon->parent,
             identity(daemon->program));
    return 0;
}

static void select_environment(char **kept)
{
    for (size_t i = 0; i < ARRAY_SIZE(inherited_variables); i++) {
        const char *prefix = inherited_variables[i];
        char **variable = environ;
        while (variable && *variable && strncmp(*variable, prefix, strlen(prefix)) != 0)
            variable++;
        if (variable && *variable)
            *kept++ = *variable;
    }
    *kept = NULL;
}

/* The daemon itself resets its descriptors, session, working directory and affinity. */
int private_daemon_spawn(const struct private_daemon *daemon, struct error *error)
{
    char cache_dir[PATH_MAX];
    char *argv[] = {(char *)daemon->program,
                    "--private",
                    "--runtime-dir",
                    (char *)daemon->directory,
                    default_cache_dir(cache_dir) ? "--cache-dir" : NULL,
                    cache_dir,
                    NULL};
    char *environment[ARRAY_SIZE(inherited_variables) + 1];
    select_environment(environment);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(error, errno, "cannot create a pipe: %m");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    fcntl(ours, F_SETFL, O_NONBLOCK);
    struct program_start start = {argv, environment, {-1, -1, theirs, -1}};
    pid_t pid = program_spawn(&start, error);
    if (pid < 0)
        return pid;
    program_reap(pid);
    return take_fd(&ours);
}
