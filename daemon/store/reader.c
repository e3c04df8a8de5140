#include "store/reader.h"

#include <inttypes.h>
#include <string.h>
#include <sys/uio.h>

#include "common/util.h"
#include "store/retry.h"
#include "store/rootfs.h"

#define MAX_READ GIB

static const struct reader_backend *const backends[] = {&uring_backend, &threads_backend};

int reader_choose_backend(const char *name, const struct reader_backend **backend,
                          struct error *error)
{
    int result = fail(error, EINVAL, "--io takes uring or threads");
    for (size_t i = 0; result < 0 && i < ARRAY_SIZE(backends); i++) {
        if (name && strcmp(name, backends[i]->name) != 0)
            continue;
        struct reader *trial;
        result = backends[i]->create(&trial, error);
        if (result == 0) {
            backends[i]->free(trial);
            *backend = backends[i];
        }
    }
    return result;
}

static int fail_read(struct read_request *request, const char *action, int errnum)
{
    bool our_shortage = errnum == ENOMEM || errnum == EMFILE;
    int code = our_shortage ? errnum : request->is_local ? EIO : storage_errno(errnum);
    return fail(request->error, code, "cannot %s the file: %s", action, strerror(errnum));
}

bool read_finds_rewritten(const struct read_request *request, const struct file_version *found)
{
    return file_version_is_rewritten(&request->version, found) &&
           !file_version_predates(found, request->tolerated_before_ns);
}

/* A file that a table's cell names has no listing, and its `file_size` is a guess. */
static bool is_unlisted(const struct read_request *request)
{
    return request->tolerated_before_ns && file_version_pack(&request->version) == 0;
}

bool read_found_listing_outdated(const struct read_request *request)
{
    if (!file_version_is_whole(&request->found) || request->found_size == request->file_size)
        return false;
    /* Every read of an unlisted file comes here, so a chmod must pass, as must a brand-new file. */
    return file_version_predates(&request->found, request->tolerated_before_ns) ||
           (is_unlisted(request) &&
            request->found_mtime_ns < request->tolerated_before_ns + KERNEL_TICK_NS);
}

static int check_unchanged(const struct read_request *request, uint64_t size,
                           const struct file_version *found)
{
    if (size != request->file_size && is_unlisted(request))
        return fail(request->error, EIO,
                    "the file has been written to since the loader opened: open the loader again");
    if (size != request->file_size)
        return fail(request->error, EIO,
                    "the file has changed from %" PRIu64 " to %" PRIu64
                    " bytes since it was listed: open the loader again",
                    request->file_size, size);
    if (read_finds_rewritten(request, found))
        return fail(request->error, EIO,
                    "the file has been written to since it was listed: open the loader again");
    return 0;
}

int read_check_object(struct read_request *request, uint64_t size, const struct file_version *found)
{
    request->error->code = 0;
    request->found_size = size;
    request->found_mtime_ns = file_version_object_time(found);
    request->found = *found;
    return check_unchanged(request, size, found);
}

static void note_found(struct read_request *request, const struct stat *status)
{
    request->found_size = (uint64_t)status->st_size;
    request->found_mtime_ns = nanoseconds_of(status->st_mtim);
    request->found = file_version_renew(&request->version, status);
}

static int check_opened(struct read_request *request, int fd_or_errno)
{
    request->done = 0;
    request->error->code = 0;
    request->fd = MAX(fd_or_errno, -1);
    if (request->lent_fd)
        return 0;
    if (fd_or_errno < 0)
        return fail_read(request, "open", -fd_or_errno);

    struct stat status;
    if (fstat(request->fd, &status) < 0)
        return fail_read(request, "open", errno);
    /* Files in procfs and sysfs occupy no blocks, so most files are spared the statfs. */
    if (!S_ISREG(status.st_mode) ||
        (status.st_blocks == 0 && filesystem_of(request->fd).is_kernel_view))
        return fail(request->error, EIO, "not a regular file on a disk");
    note_found(request, &status);
    return check_unchanged(request, request->found_size, &request->found);
}

int read_check_opened(struct read_request *request, int fd_or_errno)
{
    int result = check_opened(request, fd_or_errno);
    if (result < 0 || request->lent_fd)
        return result;
    /* Without O_NONBLOCK again, or a read that has to wait might fail with EAGAIN. */
    request->is_direct = request->is_direct && fcntl(request->fd, F_SETFL, O_DIRECT) == 0;
    if (!request->is_direct && fcntl(request->fd, F_SETFL, 0) < 0)
        return fail_read(request, "open", errno);
    return 0;
}

uint64_t read_next_size(const struct read_request *request)
{
    uint64_t end = align_up(request->length, request->is_direct ? DIRECT_ALIGNMENT : 1);
    return MIN(end - request->done, MAX_READ);
}

int read_check_progress(struct read_request *request, long count_or_errno)
{
    if (count_or_errno == -EINTR || count_or_errno == -EAGAIN)
        return 0;
    /* It takes the flag, but wants another alignment. */
    if (count_or_errno == -EINVAL && request->is_direct && fcntl(request->fd, F_SETFL, 0) == 0) {
        request->is_direct = false;
        return 0;
    }
    if (count_or_errno < 0)
        return fail_read(request, "read", (int)-count_or_errno);
    if (count_or_errno == 0)
        return fail(request->error, EIO, "the file was cut short while it was being read");
    request->done = MIN(request->done + (uint64_t)count_or_errno, request->length);
    /* A writer may have come since the file was opened. A scan leaves that to the samples' reads.
     */
    struct stat status;
    if (request->done < request->length || request->lent_fd || request->keeps_open ||
        fstat(request->fd, &status) < 0)
        return 0;
    struct file_version after = file_version_renew(&request->version, &status);
    return check_unchanged(request, (uint64_t)status.st_size, &after);
}

void read_close(struct read_request *request)
{
    if (!request->lent_fd)
        close_fd(&request->fd);
}

static int open_blocking(struct read_request *request)
{
    return read_check_opened(
        request,
        request->lent_fd ?: rootfs_open(request->root_fd, request->path, ROOTFS_READ_FLAGS));
}

int read_blocking(struct read_request *request)
{
    request->done = 0;
    int result = request->keeps_open && request->fd >= 0 ? 0 : open_blocking(request);
    while (result == 0 && request->done < request->length) {
        ssize_t count = pread(request->fd, request->data + request->done, read_next_size(request),
                              (off_t)(request->offset + request->done));
        result = read_check_progress(request, count < 0 ? -errno : count);
    }
    if (result < 0 || !request->keeps_open)
        read_close(request);
    return result;
}

int read_open_direct(struct read_request *request)
{
    request->is_direct = true;
    int result = open_blocking(request);
    if (result == 0 && request->is_direct)
        return request->fd;
    read_close(request);
    return result ?: fail(request->error, ENODEV, "its file system does not take O_DIRECT");
}

void kept_file_close(struct kept_file *kept)
{
    if (kept->identity)
        close(kept->fd);
    kept->identity = 0;
}

static bool read_at_once(const struct read_request *request, int fd)
{
    struct iovec buffer = {request->data, request->length};
    return preadv2(fd, &buffer, 1, (off_t)request->offset, RWF_NOWAIT) == (ssize_t)request->length;
}

static bool read_kept(struct read_request *request, const struct kept_file *kept)
{
    struct stat status;
    if (!request->identity || request->identity != kept->identity ||
        (request->length > 0 && !read_at_once(request, kept->fd)) || fstat(kept->fd, &status) < 0)
        return false;
    note_found(request, &status);
    /* Any change, or a file that has taken its name, is for a fresh open to judge. */
    bool unchanged = request->found.key == kept->version_key && status.st_nlink > 0;
    request->done = unchanged ? request->length : 0;
    return unchanged;
}

bool read_if_cached(struct read_request *request, struct kept_file *kept)
{
    if (request->lent_fd) {
        request->done = request->length;
        return read_at_once(request, request->lent_fd);
    }
    if (read_kept(request, kept))
        return true;
    kept_file_close(kept);
    int opened = rootfs_open_cached(request->root_fd, request->path, ROOTFS_READ_FLAGS);
    bool served =
        check_opened(request, opened) == 0 &&
        (request->length == 0 || (read_at_once(request, request->fd) &&
                                  read_check_progress(request, (long)request->length) == 0));
    if (served && request->identity)
        *kept = (struct kept_file){request->identity, request->found.key, take_fd(&request->fd)};
    close_fd(&request->fd);
    request->error->code = 0;
    return served;
}
