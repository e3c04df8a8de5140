/* Closes every descriptor above `last_kept`, so that a child keeps none of its parent's. */
#pragma once

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

static inline void close_descriptors_above(int last_kept)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > last_kept && fd != dirfd(descriptors))
            close(fd);
    }
    closedir(descriptors);
}
