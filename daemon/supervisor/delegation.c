#include "supervisor/delegation.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "common/cleanup.h"
#include "common/text.h"
#include "host/cgroup.h"

/* Against 100 for each user: the supervisor does little work, but every client waits on it. */
#define SUPERVISOR_WEIGHT "1000"

static int make_cgroup(const char *directory, struct error *error)
{
    if (mkdir(directory, 0755) < 0 && errno != EEXIST)
        return fail(error, errno, "cannot create the cgroup %s: %m", directory);
    /* Override the umask, since an engine must read its own limits. */
    chmod(directory, 0755);
    return 0;
}

int delegation_take(struct delegation *delegation, struct error *error)
{
    AUTO_FREE char *directory = cgroup_directory("");
    AUTO_FREE char *controllers =
        directory ? text_format("%s/cgroup.controllers", directory) : NULL;
    if (!controllers || access(controllers, F_OK) < 0)
        return fail(error, ENOENT, "there is no version 2 cgroup at /sys/fs/cgroup");
    AUTO_FREE char *leaf = text_format("%s/supervisor", directory);
    if (!leaf)
        return fail_no_memory(error);
    if (make_cgroup(leaf, error) < 0 || cgroup_write(leaf, "cgroup.procs", "0", error) < 0 ||
        cgroup_write(directory, "cgroup.subtree_control", "+cpu", error) < 0 ||
        cgroup_write(leaf, "cpu.weight", SUPERVISOR_WEIGHT, error) < 0)
        return error->code;
    if (cgroup_write(directory, "cgroup.subtree_control", "+memory", error) < 0)
        log_error(error, "engine_memory will have no effect");
    delegation->directory = TAKE(directory);
    return 0;
}

void delegation_cleanup(struct delegation *delegation)
{
    free(TAKE(delegation->directory));
}

static char *user_cgroup(const struct delegation *delegation, uid_t uid)
{
    return delegation->directory ? text_format("%s/uid-%u", delegation->directory, uid) : NULL;
}

int delegation_provide(const struct delegation *delegation, uid_t uid, uint64_t memory_limit,
                       char **directory, struct error *error)
{
    if (!delegation->directory)
        return 0;
    AUTO_FREE char *cgroup = user_cgroup(delegation, uid);
    if (!cgroup)
        return fail_no_memory(error);
    if (make_cgroup(cgroup, error) < 0)
        return error->code;
    char limit[24] = "max";
    if (memory_limit)
        snprintf(limit, sizeof(limit), "%" PRIu64, memory_limit);
    if (cgroup_write(cgroup, "memory.max", limit, error) < 0 && error->code != -ENOENT)
        return error->code;
    if (directory)
        *directory = TAKE(cgroup);
    return 0;
}

void delegation_prune(const struct delegation *delegation, uid_t uid)
{
    AUTO_FREE char *cgroup = user_cgroup(delegation, uid);
    if (cgroup)
        rmdir(cgroup);
}
