#include "supervisor/launch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "base/control.h"

/* Through /proc/self/exe, so that an upgrade on disk cannot pair us with another version. */
static int spawn(int control_fd, pid_t *pid)
{
    char *argv[] = {program_invocation_name, ENGINE_FLAG, NULL};
    posix_spawn_file_actions_t actions;
    int errnum = posix_spawn_file_actions_init(&actions);
    if (errnum)
        return errnum;
    errnum = posix_spawn_file_actions_adddup2(&actions, control_fd, ENGINE_CONTROL_FD);
    for (int fd = STDIN_FILENO; errnum == 0 && fd <= STDOUT_FILENO; fd++)
        errnum = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (errnum == 0)
        errnum = posix_spawn(pid, "/proc/self/exe", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return errnum;
}

int launch_engine(pid_t *pid, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, errno, "cannot create a socket pair: %m");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    int errnum = spawn(theirs, pid);
    if (errnum)
        return fail(error, errnum, "cannot start an engine: %s", strerror(errnum));
    return take_fd(&ours);
}

/* Names a tenant's cache folder, stably across reboots. The engine adds any foreign mount. */
static void name_cache(const struct identity *tenant, char *name, size_t size)
{
    const uint64_t numbers[] = {tenant->gid, tenant->root.inode};
    uint64_t hash = XXH64(numbers, sizeof(numbers), 0);
    hash = XXH64(tenant->groups, tenant->group_count * sizeof(gid_t), hash);
    snprintf(name, size, "%u-%016" PRIx64, tenant->uid, hash);
}

int launch_send_setup(const struct launch *launch, struct peer *engine, struct error *error)
{
    const struct access *access = launch->access;
    const struct config *config = &access->settings->config;
    const struct identity *tenant = launch->tenant;
    AUTO_FREE char *cgroup = NULL;
    if (delegation_provide(launch->delegation, tenant->uid, config->engine_memory, &cgroup, error))
        return error->code;
    char cache_name[32] = "";
    if (!access_is_self(access, tenant))
        name_cache(tenant, cache_name, sizeof(cache_name));

    Wire__Credentials credentials = WIRE__CREDENTIALS__INIT;
    credentials.uid = tenant->uid;
    credentials.gid = tenant->gid;
    credentials.n_groups = tenant->group_count;
    credentials.groups = tenant->groups;
    Wire__EngineSetup setup = WIRE__ENGINE_SETUP__INIT;
    setup.credentials = identity_same_credentials(tenant, &access->self) ? NULL : &credentials;
    setup.guest = access->serves_all && !access_is_self(access, tenant);
    setup.private_daemon = launch->is_private;
    setup.seccomp = config->seccomp;
    setup.cgroup = cgroup ?: "";
    setup.cache_dir = (char *)config->cache_dir;
    setup.cache_name = cache_name;
    setup.foreign_mount = access_is_foreign(access, tenant->root) ? tenant->root.mount : 0;
    setup.shares_root = root_id_same(tenant->root, access->self.root);
    setup.seek_tables = config->seek_tables;
    setup.cache_size = config->cache_size;
    setup.staging = config->staging;
    setup.memory_cache = config->memory_cache;
    setup.direct_io = (char *)config->direct_io;
    setup.workers = launch->is_trial ? 1 : (uint32_t)config->workers;
    setup.io = (char *)config->io;
    setup.simd = (char *)config->simd;

    int root_fd = fcntl(launch->root_fd, F_DUPFD_CLOEXEC, 0);
    int result =
        root_fd < 0 ? -errno : peer_send(engine, WIRE_MESSAGE(SETUP, setup, &setup), root_fd);
    return result < 0 ? fail(error, -result, "cannot set an engine up: %s", strerror(-result)) : 0;
}
