/* Encoded images to rows of RGB. The codec is chosen by content, never by name. */
#pragma once

#include <stdbool.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "image.h"

/* One thread's codec state, kept from image to image. */
struct decoder;

struct decoder *decoder_new(void);
void decoder_free(struct decoder *decoder);
DEFINE_AUTO(decoder)

struct image_header {
    struct image_size size; /* after turning, if that was asked for */
    size_t scratch_bytes;   /* the most that decoder_read() allocates for any crop */
};

/*
 * Reads the header, allocating little, and forgets any earlier image. `data` must stay valid until
 * decoder_read() returns. With `exif_transpose` the image is turned as its EXIF orientation says.
 * Fails with -EBADMSG or -ENOMEM.
 */
int decoder_open(struct decoder *decoder, const uint8_t *data, size_t size, bool exif_transpose,
                 struct image_header *header, struct error *error);

/*
 * Sends `crop`, a non-empty part of the open image, to `sink`, with the pixels that a whole decode
 * gives. Once per decoder_open(). Large buffers are freed before it returns. Fails with -EBADMSG
 * or -ENOMEM, possibly after some or all rows.
 */
int decoder_read(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                 struct error *error);
