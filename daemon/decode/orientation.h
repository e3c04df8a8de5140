/* Finds an image's orientation in its metadata. Damaged metadata counts as none. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* EXIF's numbers, each named for what makes the stored image upright. */
enum orientation {
    ORIENTATION_UNSTATED,
    ORIENTATION_UPRIGHT,
    ORIENTATION_MIRROR,
    ORIENTATION_HALF_TURN,
    ORIENTATION_FLIP,
    ORIENTATION_TRANSPOSE,
    ORIENTATION_TURN_RIGHT,
    ORIENTATION_TRANSVERSE,
    ORIENTATION_TURN_LEFT,
};

/* Raw EXIF and XMP data. Either may be empty. */
struct metadata {
    const uint8_t *exif, *xmp;
    size_t exif_size, xmp_size;
};

/* Adds the body of a JPEG APP1 segment. The first EXIF segment wins, and the last XMP segment. */
void metadata_add_jpeg_segment(struct metadata *metadata, const uint8_t *body, size_t size);

/* From EXIF or, where that states none, from XMP, as in Pillow. */
enum orientation find_orientation(const struct metadata *metadata);

/* Numbers out of range mean upright. */
enum orientation orientation_from_number(uint32_t number);
