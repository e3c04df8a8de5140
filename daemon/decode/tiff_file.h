/* Opens bytes in memory with libtiff, and keeps what the library would print. */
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

/* `file` starts zeroed and must not move. Close it after a failure too. */
int tiff_file_open(struct tiff_file *file, const uint8_t *data, size_t size, struct error *error);
void tiff_file_close(struct tiff_file *file);

/* Brackets a call into libtiff, which may complain of damage and still report success. */
void tiff_file_begin(struct tiff_file *file);
int tiff_file_end(struct tiff_file *file, bool succeeded, struct error *error);
