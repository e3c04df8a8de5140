/* Atomic publishing: a file is written under a temporary name, and appears whole or not at all. */
#pragma once

#include <fcntl.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "common/text.h"

/* Starts zeroed. */
struct draft {
    char *path, *temporary;
    int fd; /* for reading and writing; valid while `path` is set */
};

/* Creates the file `path` + `suffix`, which must not exist. */
static inline int draft_create(struct draft *draft, const char *path, const char *suffix,
                               mode_t mode, struct error *error)
{
    AUTO_FREE char *copy = strdup(path), *temporary = text_format("%s%s", path, suffix);
    if (!copy || !temporary)
        return fail_no_memory(error);
    int fd = open(temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return fail(error, errno, "cannot write %s: %m", path);
    *draft = (struct draft){TAKE(copy), TAKE(temporary), fd};
    return 0;
}

/* Flushes the file to disk, and then renames it to its path. The descriptor stays open. */
static inline int draft_publish(struct draft *draft, struct error *error)
{
    /* NFS reports a full disk only at the flush. */
    if (fdatasync(draft->fd) < 0 || rename(draft->temporary, draft->path) < 0)
        return fail(error, errno, "cannot write %s: %m", draft->path);
    free(TAKE(draft->temporary));
    return 0;
}

/* Closes the file, and removes it unless it was published. */
static inline void draft_cleanup(struct draft *draft)
{
    if (draft->temporary)
        unlink(draft->temporary);
    if (draft->path)
        close_fd(&draft->fd);
    free(TAKE(draft->temporary));
    free(TAKE(draft->path));
}
