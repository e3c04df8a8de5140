#include "client/feedctl/tune/whole_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/io.h"
#include "common/util.h"

#define MAX_SIZE (64 * MIB) /* as for a request, with its list of paths */

int whole_file_read(const char *path, char **text, size_t *size, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(error, errno, "cannot read %s: %m", path);
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > MAX_SIZE)
        return fail(error, EINVAL, "%s: it is not a regular file of up to 64 MiB", path);
    size_t wanted = (size_t)status.st_size, done = 0;
    AUTO_FREE char *bytes = calloc(wanted + 1, 1);
    if (!bytes)
        return fail_no_memory(error);
    for (ssize_t count; (count = read(fd, bytes + done, wanted - done)); done += (size_t)count) {
        if (count < 0)
            return fail(error, errno, "cannot read %s: %m", path);
    }
    *text = TAKE(bytes);
    *size = done;
    return 0;
}

int whole_file_draft(const char *path, const char *text, size_t size, struct draft *draft,
                     struct error *error)
{
    char suffix[32];
    snprintf(suffix, sizeof(suffix), ".%" PRIx64 ".tmp", now_ns());
    if (draft_create(draft, path, suffix, 0666, error) < 0)
        return error->code;
    /* Flushed already, so that a full disk shows before the caller replaces any other file. */
    if (pwrite_all(draft->fd, text, size, 0) < 0 || fdatasync(draft->fd) < 0)
        return fail(error, errno, "cannot write %s: %m", path);
    return 0;
}

int whole_file_publish(struct draft *draft, struct error *error)
{
    if (draft_publish(draft, error) < 0)
        return error->code;
    AUTO_CLOSE int folder = open(dirname(draft->path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        fsync(folder);
    return 0;
}

int whole_file_write(const char *path, const char *text, size_t size, struct error *error)
{
    AUTO(draft) struct draft draft = {0};
    return whole_file_draft(path, text, size, &draft, error) ?: whole_file_publish(&draft, error);
}

int whole_file_check_writable(const char *path, struct error *error)
{
    if (!*path)
        return fail(error, EINVAL, "the name of a file to write is empty");
    AUTO(draft) struct draft draft = {0};
    return whole_file_draft(path, "", 0, &draft, error);
}
