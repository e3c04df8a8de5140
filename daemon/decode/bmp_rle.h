/* BMP's run-length coding of 4-bit and 8-bit palette indices. */
#pragma once

#include <stdbool.h>

#include "base/image.h"

/*
 * Decodes the part `window` of an image into `indices`, one byte a pixel, with rows counted in the
 * file's order. Pixels that the data skips are not written. False if the data is truncated.
 */
bool bmp_rle_decode(const uint8_t *data, size_t size, uint32_t bits, struct image_size image,
                    struct image_rect window, uint8_t *indices);
