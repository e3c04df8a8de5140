#include "common/io.h"

#include <errno.h>
#include <unistd.h>

int pread_all(int fd, void *buffer, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done));
        if (count == 0)
            errno = ENODATA;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int pwrite_all(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (count == 0)
            errno = ENOSPC;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}
