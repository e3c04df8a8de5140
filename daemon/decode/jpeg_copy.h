/* Writes the coefficients of a progressive JPEG as a baseline JPEG, which has the same pixels. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <jpeglib.h>

#include "decode/orientation.h"

/* Whether the header promises a file that our own baseline decoder would take. */
bool jpeg_suits_copy(const struct jpeg_decompress_struct *info);

/* Starts zeroed but for the destination's buffer. Follow with jpeg_destroy_compress(). */
struct jpeg_writer {
    struct jpeg_compress_struct info;
    struct jpeg_destination_mgr destination;
};

/*
 * False if baseline cannot hold a coefficient. Other errors, such as a full buffer, go to the
 * source's handler.
 */
bool jpeg_write_copy(struct jpeg_writer *writer, struct jpeg_decompress_struct *source,
                     jvirt_barray_ptr *coefficients, enum orientation orientation);
