/*
 * stalling_fs SOURCE CONTROL MOUNTPOINT: shows SOURCE through FUSE, as a server that stops
 * answering. While the link CONTROL/open, CONTROL/read, CONTROL/list or CONTROL/flush exists, that
 * call hangs for every path that contains the link's text. While CONTROL/delay exists, each open
 * and read takes as many microseconds longer as its text says. While CONTROL/rate exists, all reads
 * share that many bytes a second. While CONTROL/coarse exists, times are whole seconds. While
 * CONTROL/bucket exists, the times of folders stand still. While CONTROL/fail exists, reads fail
 * with the errno that its text says. Once CONTROL/stale has been made, the next read removes it,
 * and that handle gives ESTALE for good. If the file CONTROL/log exists at the start, it gets a
 * line for each: "open PATH", or "read PATH OFFSET BYTES".
 */
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int source, control, log_fd;
static _Atomic uint64_t handles, stale_handle;

static const char *relative(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static void stall(const char *call, const char *path)
{
    for (;; usleep(50000)) {
        char text[PATH_MAX] = "";
        if (readlinkat(control, call, text, sizeof(text) - 1) < 0 || !strstr(path, text))
            return;
    }
}

static void delay(void)
{
    char text[16] = "";
    if (readlinkat(control, "delay", text, sizeof(text) - 1) > 0)
        usleep((useconds_t)strtoul(text, NULL, 10));
}

static void cross_link(size_t bytes)
{
    static pthread_mutex_t link = PTHREAD_MUTEX_INITIALIZER;
    char text[24] = "";
    if (readlinkat(control, "rate", text, sizeof(text) - 1) <= 0)
        return;
    pthread_mutex_lock(&link);
    usleep((useconds_t)(bytes * 1000000 / strtoul(text, NULL, 10)));
    pthread_mutex_unlock(&link);
}

static int get_status(const char *path, struct stat *status, struct fuse_file_info *file)
{
    if (fstatat(source, relative(path), status, 0) < 0)
        return -errno;
    if (faccessat(control, "coarse", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        status->st_mtim.tv_nsec = status->st_ctim.tv_nsec = 0;
    if (S_ISDIR(status->st_mode) && faccessat(control, "bucket", F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        status->st_mtim = status->st_ctim = (struct timespec){1000, 0};
        status->st_size = 0;
    }
    return 0;
}

static int list(const char *path, void *entries, fuse_fill_dir_t add, off_t offset,
                struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    stall("list", path);
    int fd = openat(source, relative(path), O_RDONLY);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(folder));)
        add(entries, entry->d_name, NULL, 0, 0);
    return closedir(folder);
}

static int open_file(const char *path, struct fuse_file_info *file)
{
    stall("open", path);
    delay();
    if (log_fd >= 0)
        dprintf(log_fd, "open %s\n", path);
    file->direct_io = 1;
    file->fh = ++handles;
    return 0;
}

static int read_file(const char *path, char *bytes, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    stall("read", path);
    char errnum[16] = "";
    if (readlinkat(control, "fail", errnum, sizeof(errnum) - 1) > 0)
        return -(int)strtoul(errnum, NULL, 10);
    if (unlinkat(control, "stale", 0) == 0)
        stale_handle = file->fh;
    if (stale_handle == file->fh)
        return -ESTALE;
    delay();
    int fd = openat(source, relative(path), O_RDONLY);
    if (fd < 0)
        return -errno;
    int count = (int)pread(fd, bytes, size, offset);
    close(fd);
    cross_link(count < 0 ? 0 : (size_t)count);
    if (log_fd >= 0)
        dprintf(log_fd, "read %s %jd %d\n", path, (intmax_t)offset, count);
    return count < 0 ? -EIO : count;
}

static int flush_file(const char *path, struct fuse_file_info *file)
{
    stall("flush", path);
    return 0;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {.getattr = get_status,
                                                      .readdir = list,
                                                      .open = open_file,
                                                      .read = read_file,
                                                      .flush = flush_file};
    if (argc != 4)
        return 2;
    source = open(argv[1], O_RDONLY);
    control = open(argv[2], O_RDONLY);
    log_fd = openat(control, "log", O_WRONLY | O_APPEND);
    char *arguments[] = {argv[0], "-f", "-o", "ro,max_threads=1000", argv[3]};
    return fuse_main(5, arguments, &operations, NULL);
}
