/*
 * A raw Pillow image, as MDS's encoding "pil" stores it: the width, the height, the length of the
 * mode's name, that name, and the image's tobytes().
 */
#include "common/util.h"
#include "decode/bytes.h"
#include "decode/codec.h"
#include "decode/pixels.h"

#define HEADER_BYTES 12

struct pillow {
    struct pixel_format format;
    const uint8_t *pixels;
    size_t row_bytes;
};

static enum image_mode stated_mode(const uint8_t *data, size_t size)
{
    if (size < HEADER_BYTES || load_le32(data + 8) > size - HEADER_BYTES)
        return PIL_UNKNOWN;
    return mode_named((const char *)data + HEADER_BYTES, load_le32(data + 8));
}

static bool pillow_matches(const uint8_t *data, size_t size)
{
    return stated_mode(data, size) != PIL_UNKNOWN;
}

static void set_format(struct pixel_format *format, enum image_mode mode, bool big_endian)
{
    struct pixel_type pixel = mode_pixel(mode);
    format->model = mode == PIL_CMYK ? COLOR_CMYK : COLOR_RGB;
    format->bits = mode == PIL_BILEVEL ? 1 : 8 * dtype_size(pixel.dtype);
    format->samples = pixel.channels;
    if (format->bits > 8)
        format->deep = pixel.dtype;
    format->little_endian = !big_endian;
    if (pixel.channels < 3)
        pixel_format_set_grey(format, false);
    format->mode = mode;
}

static int pillow_open(void *state, const struct encoded_image *file, struct stored_image *image,
                       struct error *error)
{
    struct pillow *pillow = state;
    struct pixel_format *format = &pillow->format;
    image->size = (struct image_size){load_le32(file->data), load_le32(file->data + 4)};
    if (check_image_size(image->size, error) < 0)
        return error->code;
    size_t start = HEADER_BYTES + load_le32(file->data + 8);
    enum image_mode mode = stated_mode(file->data, file->size);
    set_format(format, mode, mode == PIL_I16 && file->data[start - 1] == 'B');
    pixel_format_describe(format, image);
    pillow->pixels = file->data + start;
    pillow->row_bytes =
        div_round_up((uint64_t)image->size.width * format->samples * format->bits, 8);
    if (pillow->row_bytes * image->size.height != file->size - start)
        return fail(error, EBADMSG, "its %zu bytes do not match its mode, width and height",
                    file->size - start);
    return 0;
}

static int pillow_read(void *state, const struct row_request *request, struct error *error)
{
    const struct pillow *pillow = state;
    enum image_mode mode = pillow->format.mode;
    if (request->form == ROWS_RGB && (mode == PIL_P || mode == PIL_PA))
        return fail(error, EBADMSG,
                    "it has mode %s, and MDS did not store its palette: read its indices with "
                    "feedd.Mask() or feedd.Array()",
                    mode_name(mode));
    if (request->form == ROWS_RGB && (mode == PIL_YCBCR || mode == PIL_HSV || mode == PIL_LAB))
        return fail(error, EBADMSG,
                    "it has mode %s, which feedd does not convert to RGB: read its channels with "
                    "feedd.Array()",
                    mode_name(mode));
    AUTO(strip) struct strip *strip = strip_for(request);
    if (!strip)
        return fail_no_memory(error);
    struct image_rect crop = request->crop;
    for (size_t y = crop.y; y < crop.y + crop.height; y++)
        pixels_convert(&pillow->format, request->form, pillow->pixels + y * pillow->row_bytes,
                       crop.x, crop.width, strip_add_row(strip));
    strip_flush(strip);
    return 0;
}

const struct codec pillow_codec = {
    .name = "a raw Pillow image",
    .state_size = sizeof(struct pillow),
    .matches = pillow_matches,
    .open = pillow_open,
    .read = pillow_read,
};
