#include "source/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/io.h"
#include "common/text.h"
#include "common/util.h"
#include "rootfs.h"
#include "storage/retry.h"

static struct listed_file pack_listed(uint64_t size, const struct file_version *version,
                                      bool is_on_same_device)
{
    return (struct listed_file){size, 2 * (uint64_t)file_version_pack(version) + is_on_same_device};
}

struct listed_file listed_file_of(const struct stat *status, const struct source_file *lister)
{
    struct file_version version = file_version_of(status, false);
    return pack_listed((uint64_t)status->st_size, &version, status->st_dev == lister->device);
}

struct listed_file listed_file_alone(const struct source_file *file)
{
    return pack_listed(file->size, &file->version, true);
}

void source_file_recall(struct source_file *file, struct listed_file listed,
                        const struct source_file *lister)
{
    bool is_on_same_device = listed.traits % 2;
    file->size = listed.size;
    file->version = file_version_unpack((uint32_t)(listed.traits / 2),
                                        is_on_same_device ? &lister->version : NULL);
    file->is_local = lister->is_local && is_on_same_device;
}

int source_file_find(int root_fd, const char *path, struct source_file *file, struct error *error)
{
    struct stat status = {0};
    AUTO_CLOSE int fd = rootfs_open(root_fd, path, O_PATH);
    int result = fd < 0 ? fd : fstat(fd, &status) < 0 ? -errno : 0;
    if (result == -ENOENT || result == -ENOTDIR)
        return fail(error, EINVAL, "%.900s does not exist: check the path of the dataset", path);
    if (result < 0)
        return fail(error, storage_errno(-result), "cannot open %.900s: %s", path,
                    strerror(-result));
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error, EINVAL,
                    "%s is not a dataset that feedd can read: it is not a regular file", path);
    struct filesystem filesystem = filesystem_of(fd);
    /* Such times are often those of the mount, and must not outdate an index. */
    if (S_ISDIR(status.st_mode) && filesystem.has_frozen_folder_times)
        status.st_mtim = status.st_ctim = (struct timespec){0};
    *file = (struct source_file){
        .root_fd = root_fd,
        .name = path,
        .size = (uint64_t)status.st_size,
        .version = file_version_of(&status, !filesystem.has_unstable_inodes),
        .is_folder = S_ISDIR(status.st_mode),
        .is_local = filesystem.is_local,
        .device = status.st_dev,
    };
    return 0;
}

int lookup_outcome(int result, const char *path, struct error *error)
{
    static const int absent[] = {ENOENT, ENOTDIR, EISDIR, EINVAL, ENAMETOOLONG,
                                 ELOOP,  EXDEV,   EACCES, EPERM};
    if (result >= 0)
        return 1;
    for (size_t i = 0; i < ARRAY_SIZE(absent); i++) {
        if (result == -absent[i])
            return 0;
    }
    return fail(error, storage_errno(-result), "cannot open %s: %s", path, strerror(-result));
}

int path_exists(int root_fd, const char *path, size_t length, struct error *error)
{
    AUTO_FREE char *part = strndup(path, length);
    struct stat status;
    return part ? lookup_outcome(rootfs_stat(root_fd, part, &status), part, error)
                : fail_no_memory(error);
}

int folder_has(const struct source_file *folder, const char *name, struct error *error)
{
    AUTO_FREE char *path = text_format("%s/%s", folder->name, name);
    if (!path)
        return fail_no_memory(error);
    struct stat status;
    int found = lookup_outcome(rootfs_stat(folder->root_fd, path, &status), path, error);
    return found > 0 ? S_ISREG(status.st_mode) : found;
}

void source_file_path(const struct source_file *file, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s%s%s", file->directory ?: "", file->directory ? "/" : "",
             file->name);
}

const char *source_file_base_name(const struct source_file *file)
{
    const char *slash = strrchr(file->name, '/');
    return slash ? slash + 1 : file->name;
}

int source_file_open(const struct source_file *file, struct error *error)
{
    char path[PATH_MAX];
    source_file_path(file, path);
    AUTO_CLOSE int fd = rootfs_open(file->root_fd, path, ROOTFS_READ_FLAGS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || fcntl(fd, F_SETFL, 0) < 0) {
        int errnum = fd < 0 ? -fd : errno;
        return fail(error, storage_errno(errnum), "cannot open the file: %s", strerror(errnum));
    }
    if (!S_ISREG(status.st_mode) || filesystem_of(fd).is_kernel_view)
        return fail(error, EIO, "not a regular file on a disk");
    if ((uint64_t)status.st_size != file->size)
        return fail(error, EIO, "the file is changing: it had %" PRIu64 " bytes, and now has %jd",
                    file->size, (intmax_t)status.st_size);
    return take_fd(&fd);
}

int source_file_read_head(const struct source_file *file, uint8_t head[SOURCE_HEAD_SIZE],
                          struct error *error)
{
    AUTO_CLOSE int fd = source_file_open(file, error);
    return fd < 0 ? fd : read_exactly(fd, head, MIN(SOURCE_HEAD_SIZE, file->size), 0, error);
}

static int try_read(int fd, void *buffer, size_t size, uint64_t offset, struct error *error)
{
    int result = pread_all(fd, buffer, size, offset);
    if (result == -ENODATA)
        return fail(error, EBADMSG, "the file is cut short at byte %jd",
                    (intmax_t)MAX(lseek(fd, 0, SEEK_END), (off_t)offset));
    if (result < 0)
        return fail(error, filesystem_of(fd).is_local ? EIO : storage_errno(-result),
                    "cannot read the file: %s", strerror(-result));
    return 0;
}

int read_exactly(int fd, void *buffer, size_t size, uint64_t offset, struct error *error)
{
    int result = try_read(fd, buffer, size, offset, error);
    for (unsigned retries = 0; should_retry(result, &retries);)
        result = error->code = try_read(fd, buffer, size, offset, error);
    return result;
}

bool has_extension(const char *name, const char *extensions)
{
    const char *extension = strrchr(name, '.');
    if (!extension)
        return false;
    size_t length = strlen(extension);
    for (const char *known = extensions; known; known = strchr(known + 1, '.')) {
        if (strcspn(known, " ") == length && strncasecmp(known, extension, length) == 0)
            return true;
    }
    return false;
}
