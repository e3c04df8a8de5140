#include "engine/sandbox/tenant_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cache/disk/disk_cache.h"
#include "common/kernel_file.h"
#include "common/text.h"
#include "common/util.h"
#include "engine/sandbox/cache_sweep.h"

#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* Before Linux 6.8 all mount numbers are reused, so there a folder serves one engine only. */
static char *name_foreign_folder(const Wire__EngineSetup *setup, int root_fd)
{
    struct statx root;
    bool is_unique =
        statx(root_fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID_UNIQUE, &root) == 0 &&
        root.stx_mask & STATX_MNT_ID_UNIQUE;
    char boot[sizeof("01234567-89ab")];
    kernel_file_read("/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
    return text_format(FOREIGN_PREFIX "%s-%s-%s%" PRIx64, setup->cache_name, boot,
                       is_unique ? "" : "t", is_unique ? (uint64_t)root.stx_mnt_id : now_ns());
}

static int open_parent(const char *cache_dir, struct error *error)
{
    AUTO_FREE char *path = text_format("%s/tenants/", cache_dir);
    if (!path)
        return fail_no_memory(error);
    int made = cache_make_folders(path);
    path[strlen(path) - 1] = '\0'; /* with the slash, a link would be followed */
    AUTO_CLOSE int fd = made < 0 ? -1 : open(path, FOLDER_FLAGS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(error, errno, "cannot create %s: %m", path);
    if (status.st_uid != geteuid() || status.st_mode & 077)
        return fail(error, EPERM, "%s must belong to uid %u, with mode 700", path, geteuid());
    return take_fd(&fd);
}

int tenant_cache_prepare(const Wire__EngineSetup *setup, int root_fd, struct error *error)
{
    AUTO_FREE char *name =
        setup->foreign_mount ? name_foreign_folder(setup, root_fd) : strdup(setup->cache_name);
    if (!name)
        return fail_no_memory(error);
    AUTO_CLOSE int parent_fd = open_parent(setup->cache_dir, error);
    if (parent_fd < 0)
        return parent_fd;
    const Wire__Credentials *owner = setup->credentials;
    if (setup->foreign_mount && cache_sweep_spare(parent_fd, name) < 0)
        return fail(error, errno, "cannot lock %s/tenants.lock: %m", setup->cache_dir);
    bool is_new = mkdirat(parent_fd, name, 0700) == 0, is_there = is_new || errno == EEXIST;
    AUTO_CLOSE int fd = is_there ? openat(parent_fd, name, FOLDER_FLAGS) : -1;
    if (fd < 0 || (owner && fchownat(fd, "", owner->uid, owner->gid, AT_EMPTY_PATH) < 0))
        return fail(error, errno, "cannot create %s/tenants/%s: %m", setup->cache_dir, name);
    uid_t uid = owner ? owner->uid : geteuid();
    cache_sweep(parent_fd, is_new && setup->foreign_mount ? uid : (uid_t)-1);
    return take_fd(&fd);
}

const char *tenant_cache_enter(int folder_fd, struct error *error)
{
    /* A name and not ".", since users read it in errors. */
    if (fchdir(folder_fd) == 0)
        return "tenant-cache";
    fail(error, errno, "cannot enter the tenant's cache folder: %m");
    return NULL;
}
