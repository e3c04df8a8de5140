/* Opens paths as a client would see them: beneath its root directory, and never out of it. */
#pragma once

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* O_NONBLOCK, so that a FIFO in a file's place cannot hang the open. */
#define ROOTFS_READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY)

struct open_how rootfs_how(int flags);

/* False before Linux 5.6, or under seccomp. Then only this process's own root may be used. */
bool rootfs_can_confine(void);

/* A descriptor or a negative errno. */
int rootfs_open(int root_fd, const char *path, int flags);

/* Like rootfs_open(), but fails unless the kernel has the whole path cached. Needs Linux 5.12. */
int rootfs_open_cached(int root_fd, const char *path, int flags);

/* What a file system can be trusted for. One that feedd does not know is neither local nor shared.
 */
struct filesystem {
    bool is_local;     /* a disk or memory of this machine: opening a cached path waits on no one */
    bool is_in_memory; /* tmpfs */
    bool is_shared;    /* a network or cluster file system, or FUSE */
    bool has_unstable_inodes;     /* they change from one mount or lookup to the next */
    bool has_frozen_folder_times; /* they may stand still while files come and go */
    bool is_kernel_view;          /* procfs or sysfs, where the engine would read about itself */
};

struct filesystem filesystem_of(int fd);
