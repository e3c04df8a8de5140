/* Converts uncompressed 8-bit pixels to rows of RGB. */
#pragma once

#include "base/image.h"
#include "common/error.h"

#define RAW_MAX_SIDE 65535

struct raw_image {
    const uint8_t *pixels;
    struct image_size size;
    uint32_t channels; /* grey, RGB, or RGB and an alpha that is dropped */
};

/* Sends `crop` to `sink`, allocating only a strip for the crop's rows. Returns 0 or -ENOMEM. */
int raw_image_read(const struct raw_image *image, struct image_rect crop, struct row_sink *sink,
                   struct error *error);
