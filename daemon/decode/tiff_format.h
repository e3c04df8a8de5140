/* What a TIFF's tags say about its samples. */
#pragma once

#include <tiffio.h>

#include "common/error.h"
#include "decode/pixels.h"

struct tiff_format {
    struct pixel_format pixels; /* without plane_bytes */
    uint16_t compression;
    bool planar;
    bool through_rgba; /* YCbCr, which only libtiff's RGBA reader upsamples and converts */
};

/* Fills the zeroed `format`, and configures libtiff to deliver it. Returns 0 or -EBADMSG. */
int tiff_read_format(TIFF *handle, struct tiff_format *format, struct error *error);
