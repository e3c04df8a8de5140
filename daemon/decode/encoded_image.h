/* What a decoder is given: a file, and the form that its rows should take. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the decoder's rows hold. Numbers are in this machine's byte order, and may be unaligned. */
enum row_form {
    ROWS_RGB,
    ROWS_ARRAY,   /* the elements of np.asarray() of Pillow's image */
    ROWS_INDICES, /* one unscaled number a pixel for a palette or grey image; otherwise RGB */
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

    /* With a seek table, `data` need only hold seek_table_span(). It starts at file `offset`. */
    const struct seek_table *table;
    size_t offset;

    enum row_form form; /* ROWS_RGB, if there is a table */
    enum to_8_bits to_8_bits;
    const char *mode; /* Pillow's mode to convert the image to first, or NULL */
};
