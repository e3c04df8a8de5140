/* The interface of an image format. To add one, write a codec and list it in decode.c. */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "decode/encoded_image.h"
#include "decode/mode.h"
#include "decode/orientation.h"
#include "decode/strip.h"

/* Well above a 200-megapixel photo, and above the 179 million pixels at which Pillow refuses. */
#define IMAGE_MAX_PIXELS 500000000
#define IMAGE_MAX_SIDE 1000000

/* An image as its file stores it. Starts zeroed. */
struct stored_image {
    struct image_size size;
    enum orientation orientation; /* how to make the image upright */
    size_t scratch_bytes;         /* the most that read() allocates, libraries included */
    size_t copy_bytes;            /* as in struct image_header */
    enum image_mode mode;         /* as Pillow opens it */
    struct pixel_type array;      /* for ROWS_ARRAY; if zeroed, mode_pixel(mode) */
    enum dtype index_dtype;       /* for ROWS_INDICES; 0 if the codec has no indices */
    bool has_transparency;        /* by a palette or a colour key */
};

/* What a codec is to read, and where the rows go. */
struct row_request {
    struct image_rect crop; /* in stored coordinates */
    enum row_form form;
    size_t pixel_bytes;
    struct row_sink *sink;
};

/* `state` has `state_size` bytes, zeroed for each image. open() and read() return 0 or -errno. */
struct codec {
    const char *name;
    size_t state_size;
    bool (*matches)(const uint8_t *data, size_t size);
    int (*open)(void *state, const struct encoded_image *file, struct stored_image *image,
                struct error *error);
    /* Called at most once. Sends the rows through a strip, not counted in `scratch_bytes`. */
    int (*read)(void *state, const struct row_request *request, struct error *error);
    /* Optional. Also called after a failed open(). */
    void (*close)(void *state);
};

extern const struct codec jpeg_codec, png_codec, webp_codec, tiff_codec, bmp_codec, pnm_codec,
    gif_codec, pillow_codec;

/* A strip that feeds the request's sink. The caller frees it. NULL if out of memory. */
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
