#include "engine/sandbox/tenant_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/disk/disk_cache.h"
#include "common/cleanup.h"
#include "common/kernel_file.h"
#include "common/old_glibc.h"
#include "common/text.h"
#include "common/util.h"

/* Begins the names of folders that belong to a foreign root. */
#define FOREIGN_PREFIX "foreign-"

#define LOCK_FILE "../tenants.lock"
#define DOOMED_PREFIX "doomed-"
#define KEPT_SECONDS (24L * 60 * 60)
#define MAX_DEPTH 16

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

/* Removes the cache folders of containers and jobs that seem to have ended. */

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* Locks the folder's byte of the lock file. Returns a descriptor that holds the lock, or -1. */
static int lock(int parent_fd, const char *name, bool is_exclusive)
{
    int flags = (is_exclusive ? O_RDWR : O_RDONLY) | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    AUTO_CLOSE int fd = openat(parent_fd, LOCK_FILE, flags, 0600);
    struct flock byte = {.l_type = is_exclusive ? F_WRLCK : F_RDLCK,
                         .l_start = (off_t)(XXH64(name, strlen(name), 0) >> 2),
                         .l_len = 1};
    if (fd < 0 || fcntl(fd, is_exclusive ? F_OFD_SETLK : F_OFD_SETLKW, &byte) < 0)
        return -1;
    return take_fd(&fd);
}

/* Protects the folder `name` from sweeps until this process ends. Returns 0, or -1 with errno. */
static int cache_sweep_spare(int parent_fd, const char *name)
{
    return lock(parent_fd, name, false) < 0 ? -1 : 0;
}

static DIR *list(int parent_fd, const char *name)
{
    AUTO_CLOSE int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (folder)
        take_fd(&fd);
    return folder;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static void empty(int parent_fd, const char *name, unsigned depth)
{
    DIR *folder = depth < MAX_DEPTH ? list(parent_fd, name) : NULL;
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            unlinkat(dirfd(folder), entry->d_name, 0) == 0)
            continue;
        empty(dirfd(folder), entry->d_name, depth + 1);
        unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
    }
    closedir(folder);
}

/* Runs as the folder's owner, since the daemon may not be allowed into the folder. */
static void remove_folder(int parent_fd, const char *name)
{
    AUTO_CLOSE int fd = openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    struct stat status;
    uid_t self = geteuid();
    if (fd < 0 || fstat(fd, &status) < 0 || seteuid(status.st_uid) < 0)
        return;
    empty(fd, ".", 0);
    if (seteuid(self) < 0)
        _exit(1);
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

/* Renaming is quick, so an engine that comes back for the folder does not wait for its removal. */
static bool mark_for_removal(int parent_fd, const char *name, uid_t newcomer)
{
    struct stat status;
    if (!starts_with(name, FOREIGN_PREFIX) ||
        fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (status.st_uid != newcomer && time(NULL) - status.st_ctime < KEPT_SECONDS))
        return false;
    char doomed[sizeof(DOOMED_PREFIX) + 20];
    snprintf(doomed, sizeof(doomed), DOOMED_PREFIX "%ju", (uintmax_t)status.st_ino);
    AUTO_CLOSE int lock_fd = lock(parent_fd, name, true);
    return lock_fd >= 0 && renameat(parent_fd, name, parent_fd, doomed) == 0;
}

static _Noreturn void remove_doomed(int parent_fd)
{
    /* The engine's connections must close when it dies, however long this takes. */
    if (dup2(parent_fd, STDIN_FILENO) < 0)
        _exit(1);
    close_descriptors_from(STDIN_FILENO + 1);
    DIR *parent = list(STDIN_FILENO, ".");
    for (const struct dirent *entry; parent && (entry = readdir(parent));) {
        if (starts_with(entry->d_name, DOOMED_PREFIX))
            remove_folder(STDIN_FILENO, entry->d_name);
    }
    _exit(0);
}

/*
 * Starts removing the foreign folders that no engine uses: all those of uid `newcomer` (-1 for
 * none), and others once a day old. Call with the daemon's privileges, before any thread starts.
 */
static void cache_sweep(int parent_fd, uid_t newcomer)
{
    DIR *parent = list(parent_fd, ".");
    if (!parent)
        return;
    bool has_work = false;
    for (const struct dirent *entry; (entry = readdir(parent));)
        has_work |= starts_with(entry->d_name, DOOMED_PREFIX) ||
                    mark_for_removal(parent_fd, entry->d_name, newcomer);
    closedir(parent);
    if (!has_work)
        return;
    /* A child process does the work, since the engine is about to drop its privileges. */
    signal(SIGCHLD, SIG_IGN);
    if (fork() == 0)
        remove_doomed(parent_fd);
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
