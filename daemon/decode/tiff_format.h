/* What a TIFF's tags say about its samples. */
#pragma once

#include "common/error.h"
#include "decode/pixels.h"
#include "decode/tiff_file.h"

struct tiff_format {
    struct pixel_format pixels; /* without plane_bytes */
    uint16_t compression;
    bool planar;
    bool through_rgba; /* YCbCr, which only libtiff's RGBA reader upsamples and converts */
};

/* Also sets libtiff up to deliver that format. `format` starts zeroed. */
int tiff_read_format(const struct tiff_file *file, struct tiff_format *format, struct error *error);
