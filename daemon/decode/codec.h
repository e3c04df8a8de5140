/* What each image format provides. A new one is one file, and one row in the table in decode.c. */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "decode/decode.h"
#include "decode/orientation.h"
#include "decode/strip.h"

/* Well above a 200-megapixel photo, and above the 179 million pixels at which Pillow refuses. */
#define IMAGE_MAX_PIXELS 500000000
#define IMAGE_MAX_SIDE 1000000

/* An image as its file stores it. Starts zeroed. */
struct stored_image {
    struct image_size size;
    enum orientation orientation; /* the turn to apply */
    size_t scratch_bytes;         /* the most that read() allocates, libraries included */
    enum image_mode mode;         /* as Pillow opens it */
    struct pixel_type array;      /* of ROWS_ARRAY; zeroed for that of the mode */
    enum dtype index_dtype;       /* of ROWS_INDICES; 0 if the codec gives none */
    bool has_transparency;        /* by a palette or a colour key */
};

/* What a codec is to read, and where the rows go. */
struct row_request {
    struct image_rect crop; /* in stored coordinates */
    enum row_form form;
    size_t pixel_bytes;
    struct row_sink *sink;
};

/* `state` is zeroed for each image, so that none can affect the next. */
struct codec {
    const char *name;
    size_t state_size;
    bool (*matches)(const uint8_t *data, size_t size);
    int (*open)(void *state, const struct encoded_image *file, struct stored_image *image,
                struct error *error);
    /* At most once. Sends the rows through a strip, which `scratch_bytes` leaves out. */
    int (*read)(void *state, const struct row_request *request, struct error *error);
    /* Optional. Also follows a failed open(). */
    void (*close)(void *state);
};

extern const struct codec jpeg_codec, png_codec, webp_codec, tiff_codec, bmp_codec, pnm_codec,
    gif_codec, pillow_codec;

/* NULL without memory. */
static inline struct strip *strip_for(const struct row_request *request)
{
    return strip_new(request->sink, request->crop.width * request->pixel_bytes, 0);
}

/* Every open() calls this before it computes with the size. */
static inline int check_image_size(struct image_size size, struct error *error)
{
    if (size.width == 0 || size.height == 0)
        return fail(error, EBADMSG, "%ux%u pixels is an empty image", size.width, size.height);
    if (size.width > IMAGE_MAX_SIDE || size.height > IMAGE_MAX_SIDE ||
        (uint64_t)size.width * size.height > IMAGE_MAX_PIXELS)
        return fail(error, EBADMSG, "%ux%u pixels is over the limit of %d in all and %d a side",
                    size.width, size.height, IMAGE_MAX_PIXELS, IMAGE_MAX_SIDE);
    return 0;
}

#define fail_truncated(error) fail(error, EBADMSG, "the file is truncated")
