/* The short files of procfs. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#include "common/cleanup.h"

/* Reads as much as fits into `text`. On failure returns false, with errno set and `text` empty. */
static inline bool kernel_file_read(const char *path, char *text, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    text[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

/* The overflow uid, as which users outside this user namespace appear; -1 if all are mapped. */
static inline uid_t find_unmapped_uid(void)
{
    char line[64];
    if (!kernel_file_read("/proc/self/uid_map", line, sizeof(line)) || strstr(line, "4294967295"))
        return (uid_t)-1;
    bool known = kernel_file_read("/proc/sys/kernel/overflowuid", line, sizeof(line));
    return known ? (uid_t)strtoul(line, NULL, 10) : 65534;
}
