#include "supervisor/access.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/kernel_file.h"

/* The id of PID 1's root mount. Unlike /proc/1/root, mountinfo needs no ptrace access. */
static uint64_t find_init_mount(void)
{
    FILE *mounts = fopen("/proc/1/mountinfo", "re");
    if (!mounts)
        return 0;
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    uint64_t found = 0;
    while (!found && getline(&line, &size, mounts) > 0) {
        char mount_point[3];
        if (sscanf(line, "%*s %*s %*s %*s %2s", mount_point) == 1 && strcmp(mount_point, "/") == 0)
            found = strtoull(line, NULL, 10);
    }
    fclose(mounts);
    return found;
}

int access_init(struct access *access, const struct settings *settings, bool is_private,
                struct error *error)
{
    *access = (struct access){
        .settings = settings,
        .serves_all = geteuid() == 0 && !is_private,
        .init_mount = find_init_mount(),
        .unmapped_uid = find_unmapped_uid(),
    };
    AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return fail(error, errno, "cannot open the root directory: %m");
    if (identity_of_self(&access->self, error) < 0 ||
        identity_set_root(&access->self, root_fd, error) < 0)
        return error->code;
    if (access->serves_all && !access->self.root.mount)
        return fail(error, EOPNOTSUPP,
                    "this kernel does not say which mount a directory is on, so tenants cannot be "
                    "told apart: let each user run a daemon of their own");
    return 0;
}

void access_cleanup(struct access *access)
{
    identity_cleanup(&access->self);
}

int access_check_user(const struct access *access, const struct identity *caller, bool is_admin,
                      struct error *error)
{
    if (caller->uid == access->self.uid || (is_admin && caller->uid == 0))
        return 0;
    if (!access->serves_all)
        return fail(error, EACCES,
                    "this feedd serves uid %u only, not uid %u: run a daemon of your own",
                    access->self.uid, caller->uid);
    if (caller->uid == access->unmapped_uid)
        return fail(error, EACCES, "this feedd's user namespace has no uid for you");
    return 0;
}

bool access_is_foreign(const struct access *access, struct root_id root)
{
    return root.mount != access->self.root.mount &&
           (!root.mount || root.mount != access->init_mount);
}

int access_choose_tenant(const struct access *access, const struct identity *client,
                         struct identity *tenant, struct error *error)
{
    if (access->serves_all && client->uid == 0 && access_is_foreign(access, client->root) &&
        !access->settings->config.allow_foreign_root)
        return fail(error, EACCES,
                    "this feedd does not serve root in a container or another mount namespace: "
                    "run as another user, or set allow_foreign_root in its configuration");
    *tenant = access->serves_all ? *client : access->self;
    tenant->root = client->root;
    return 0;
}

bool access_is_self(const struct access *access, const struct identity *tenant)
{
    return identity_same_credentials(tenant, &access->self) &&
           !access_is_foreign(access, tenant->root) &&
           tenant->root.inode == access->self.root.inode;
}

bool access_is_operator(const struct access *access, const struct identity *caller)
{
    if (!access->serves_all)
        return true;
    /* A container's root can take on any uid and any group. */
    gid_t admins = access->settings->admin_gid;
    return !access_is_foreign(access, caller->root) &&
           (caller->uid == 0 || (admins != NO_GROUP && identity_has_group(caller, admins)));
}

bool access_may_see(const struct access *access, const struct identity *caller, uid_t uid,
                    struct root_id root)
{
    return access_is_operator(access, caller) ||
           (caller->uid == uid &&
            (!access_is_foreign(access, caller->root) || root_id_same(caller->root, root)));
}
