/* Bytes that a codec's library reads as a file. A few of them can be replaced without a copy. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct memory_file {
    const uint8_t *data;
    size_t size;
    int64_t position;

    /* Reads return `patch` at this offset, to fill in a length that the writer left unset. */
    size_t patch_offset, patch_size;
    uint8_t patch[8];
};

/* As lseek() and read(). */
int64_t memory_file_seek(struct memory_file *file, int64_t offset, int whence);
int64_t memory_file_read(struct memory_file *file, void *out, int64_t count);
