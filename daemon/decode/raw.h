/* Pixels that are stored as they are, to rows of RGB. */
#pragma once

#include "common/error.h"
#include "image.h"

#define RAW_MAX_SIDE 65535

struct raw_image {
    const uint8_t *pixels;
    struct image_size size;
    uint32_t channels; /* grey, RGB, or RGB and an alpha that is dropped */
};

/* As decoder_read(). Allocates strip_bytes() of a row of the crop. */
int raw_image_read(const struct raw_image *image, struct image_rect crop, struct row_sink *sink,
                   struct error *error);
