/* The short files of procfs. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

#include "common/cleanup.h"

/* Reads as much as fits into `text`. On failure returns false, with errno set and `text` empty. */
static inline bool kernel_file_read(const char *path, char *text, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    text[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}
