/* Opens a TIFF in memory with libtiff, and captures the library's error messages. */
#pragma once

#include <stdbool.h>
#include <tiffio.h>

#include "common/error.h"

struct tiff_file {
    TIFF *handle;
    const uint8_t *data;
    uint64_t size, position;
    bool out_of_memory;
    char complaint[256]; /* the first error, or warning of invented pixels */
};

/* Returns 0, -EBADMSG or -ENOMEM. `file` starts zeroed and must not move. Always close it. */
int tiff_file_open(struct tiff_file *file, const uint8_t *data, size_t size, struct error *error);
void tiff_file_close(struct tiff_file *file);

/*
 * Call these around each libtiff call, since libtiff may report damage and still return success.
 * tiff_file_end() returns 0, -EBADMSG or -ENOMEM.
 */
void tiff_file_begin(struct tiff_file *file);
int tiff_file_end(struct tiff_file *file, bool succeeded, struct error *error);
