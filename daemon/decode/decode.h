/* Decodes images to rows of pixels. The codec is chosen by content, never by file name. */
#pragma once

#include <stdbool.h>

#include "base/image.h"
#include "base/simd.h"
#include "common/cleanup.h"
#include "common/error.h"
#include "decode/encoded_image.h"
#include "decode/mode.h"
#include "decode/seek.h"

/* Selects the SIMD kernels of decoders created after this call. The CPU must support `level`. */
void decoder_select_kernels(enum simd_level level);

/* Whether decoders build and use seek tables, which depends on the selected kernels. */
bool decoder_has_seek_tables(void);

/* One thread's codec state, kept from image to image. */
struct decoder;

struct decoder *decoder_new(void);
void decoder_free(struct decoder *decoder);
DEFINE_AUTO(decoder)

struct image_header {
    struct image_size size;  /* after applying the orientation */
    size_t scratch_bytes;    /* the most that decoder_read() allocates for any crop */
    struct pixel_type pixel; /* of the rows */
    size_t copy_bytes; /* room for jpeg_copy_as_baseline(), or 0 if the image does not suit it */
};

/*
 * Closes any earlier image and reads this one's header. The data and the seek table must stay valid
 * until decoder_read() returns. Returns 0; -EBADMSG; -ENOMEM; -ESTALE if the table was not built
 * from these bytes; or -EINVAL if a valid image cannot be converted as asked.
 */
int decoder_open(struct decoder *decoder, const struct encoded_image *file,
                 struct image_header *header, struct error *error);

/*
 * Sends `crop`, a non-empty part of the open image, to `sink`. The pixels equal those of a full
 * decode. Call it once per decoder_open(); it frees its large buffers before it returns. Fails like
 * decoder_open(), possibly after sending some or all rows.
 */
int decoder_read(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                 struct error *error);

/* The seek table that the last successful read built, or NULL. Valid until decoder_open(). */
const struct seek_table *decoder_new_table(const struct decoder *decoder);

/*
 * Writes a progressive JPEG as a baseline one with the same pixels and orientation. `*copy_size`
 * comes in as the room at `copy`. Takes the header's `scratch_bytes`. Returns 0; -ENOMEM; or
 * -ENOTSUP if the file is damaged, lacks scans or does not fit.
 */
int jpeg_copy_as_baseline(const uint8_t *data, size_t size, uint8_t *copy, size_t *copy_size);
