#include "store/rootfs.h"

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/activity_log.h"
#include "common/cleanup.h"

/* openat2 gives up with EAGAIN when a rename or a mount anywhere races with a "..". */
#define MAX_TRIES 64

struct open_how rootfs_how(int flags)
{
    return (struct open_how){.flags = (unsigned)flags | O_CLOEXEC,
                             .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
}

bool rootfs_can_confine(void)
{
    int saved = errno;
    bool is_there = syscall(SYS_openat2, -1, "", NULL, 0) < 0 && errno == EINVAL;
    errno = saved;
    return is_there;
}

/* Whether open() would start from the same directory. It cannot tell two mounts of it apart. */
static bool starts_at(int root_fd, const char *path)
{
    struct stat theirs, ours;
    return fstat(root_fd, &theirs) == 0 && stat(*path == '/' ? "/" : ".", &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

int rootfs_open(int root_fd, const char *path, int flags)
{
    struct open_how how = rootfs_how(flags);
    note_opening(path);
    int fd, tries = 0;
    do
        fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    while (fd < 0 && (errno == EAGAIN || errno == EINTR) && ++tries < MAX_TRIES);

    /* Without openat2, clients in our root still work. A file system can give these errors too. */
    if (fd < 0 && (errno == ENOSYS || errno == EPERM) && !rootfs_can_confine() &&
        starts_at(root_fd, path))
        fd = open(path, flags | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int rootfs_open_cached(int root_fd, const char *path, int flags)
{
    struct open_how how = rootfs_how(flags);
    how.resolve |= RESOLVE_CACHED;
    int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    return fd < 0 ? -errno : fd;
}

struct filesystem filesystem_of(int fd)
{
    struct statfs status;
    switch (fstatfs(fd, &status) == 0 ? (uint32_t)status.f_type : 0) {
    /* Not overlayfs, whose layers may be anywhere. */
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
        return (struct filesystem){.is_local = true};
    case TMPFS_MAGIC:
        return (struct filesystem){.is_local = true, .is_in_memory = true};
    case NFS_SUPER_MAGIC:
    case CEPH_SUPER_MAGIC:
    case AFS_FS_MAGIC:
    case AFS_SUPER_MAGIC:
    case OCFS2_SUPER_MAGIC:
    case 0x01161970: /* GFS2 */
    case 0x0bd00bd0: /* Lustre */
    case 0x18031977: /* WekaFS */
    case 0x19830326: /* BeeGFS */
    case 0x47504653: /* GPFS */
    case 0xaad7aaea: /* PanFS */
        return (struct filesystem){.is_shared = true};
    /* Any of these may be a view of a bucket, as gcsfuse, s3fs, mountpoint-s3 and gateways are. */
    case FUSE_SUPER_MAGIC:
    case V9FS_MAGIC:
    case CIFS_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
        return (struct filesystem){
            .is_shared = true, .has_unstable_inodes = true, .has_frozen_folder_times = true};
    case MSDOS_SUPER_MAGIC:
    case 0x2011bab0: /* exFAT */
        return (struct filesystem){.has_unstable_inodes = true, .has_frozen_folder_times = true};
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
        return (struct filesystem){.is_kernel_view = true};
    default:
        return (struct filesystem){0};
    }
}
