/* Reads and writes that go on after a short count or EINTR. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns 0, -ENODATA if the file ends first, or another negative errno. Sets errno to match. */
int pread_all(int fd, void *buffer, size_t size, uint64_t offset);

/* Returns 0 or a negative errno. Sets errno to match. */
int pwrite_all(int fd, const void *bytes, size_t size, uint64_t offset);
