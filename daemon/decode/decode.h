/* Encoded images to rows of pixels. The codec is chosen by content, never by name. */
#pragma once

#include <stdbool.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "decode/mode.h"
#include "decode/seek.h"
#include "image.h"
#include "simd.h"

/* For the decoders made from now on. The CPU must have the level. */
void decoder_select_kernels(enum simd_level level);

/* Whether they make and take seek tables. */
bool decoder_has_seek_tables(void);

/* One thread's codec state, kept from image to image. */
struct decoder;

struct decoder *decoder_new(void);
void decoder_free(struct decoder *decoder);
DEFINE_AUTO(decoder)

/* What the decoder's rows hold. Numbers are in this machine's byte order, and may be unaligned. */
enum row_form {
    ROWS_RGB,
    ROWS_ARRAY,   /* what NumPy makes of Pillow's image */
    ROWS_INDICES, /* of a palette or grey image, one unscaled number a pixel; of another, RGB */
};

/* How grey of more than 8 bits becomes RGB. */
enum to_8_bits {
    TO_8_BITS_REFUSE,
    TO_8_BITS_SCALE,
    TO_8_BITS_CLIP,
};

struct encoded_image {
    const uint8_t *data;
    size_t size;
    bool exif_transpose; /* turn the image as its EXIF orientation says */

    /* With the file's table, `data` need only be seek_table_span(), and starts at `offset`. */
    const struct seek_table *table;
    size_t offset;

    enum row_form form; /* ROWS_RGB, if there is a table */
    enum to_8_bits to_8_bits;
    const char *mode; /* Pillow's mode to convert the image to first, or NULL */
};

struct image_header {
    struct image_size size;  /* after turning, if that was asked for */
    size_t scratch_bytes;    /* the most that decoder_read() allocates for any crop */
    struct pixel_type pixel; /* of the rows */
};

/*
 * Reads the header, allocating little, and forgets any earlier image. The data and the table must
 * stay valid until decoder_read() returns. Fails with -EBADMSG or -ENOMEM, with -ESTALE if the
 * table was not made from these bytes, or with -EINVAL if a sound image cannot be given as asked.
 */
int decoder_open(struct decoder *decoder, const struct encoded_image *file,
                 struct image_header *header, struct error *error);

/*
 * Sends `crop`, a non-empty part of the open image, to `sink`, with the pixels that a whole decode
 * gives. Once per decoder_open(). Large buffers are freed before it returns. Fails as that does,
 * possibly after some or all rows.
 */
int decoder_read(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                 struct error *error);

/* The table that a successful decoder_read() has just made, or NULL. Lasts until the next open. */
const struct seek_table *decoder_new_table(const struct decoder *decoder);
