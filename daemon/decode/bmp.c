/* Windows and OS/2 bitmaps. */
#include <stdbool.h>

#include "base/image.h"
#include "common/util.h"
#include "decode/bytes.h"
#include "decode/codec.h"
#include "decode/pixels.h"

/* Sizes in bytes. Each later header extends the one of INFO_HEADER bytes, and may stop short. */
enum {
    FILE_HEADER = 14,
    CORE_HEADER = 12,
    INFO_HEADER = 40,
    ALPHA_HEADER = 56,
    MAX_HEADER = 124
};
enum {
    RAW = 0,
    RLE8 = 1,
    RLE4 = 2,
    BITFIELDS = 3,
    ALPHA_BITFIELDS = 6
};

/* Where a channel lies in a pixel of 16 bits or more, and what its values stand for. */
struct channel {
    uint32_t shift, mask;
    uint8_t level[256];
};

struct bmp {
    struct image_size size;
    uint32_t header_bytes, bits, compression, colors;
    bool top_down;
    const uint8_t *pixels;
    size_t pixel_bytes, stride;
    struct pixel_format indexed;
    struct channel channels[4]; /* red, green, blue and alpha */
};

static bool bmp_matches(const uint8_t *data, size_t size)
{
    return STARTS_WITH(data, size, "BM");
}

static bool is_run_length(const struct bmp *bmp)
{
    return bmp->compression == RLE8 || bmp->compression == RLE4;
}

static int read_header(struct bmp *bmp, const struct encoded_image *file, struct error *error)
{
    if (file->size < FILE_HEADER + CORE_HEADER)
        return fail_truncated(error);
    uint32_t bytes = bmp->header_bytes = load_le32(file->data + FILE_HEADER);
    if (bytes < CORE_HEADER || bytes > MAX_HEADER || bytes % 4)
        return fail(error, EBADMSG, "a header of %u bytes is not supported", bytes);
    if (file->size < FILE_HEADER + bytes)
        return fail_truncated(error);

    uint8_t header[MAX_HEADER] = {0};
    memcpy(header, file->data + FILE_HEADER, bytes);
    if (bytes == CORE_HEADER) {
        bmp->size = (struct image_size){load_le16(header + 4), load_le16(header + 6)};
        bmp->bits = load_le16(header + 10);
    } else {
        uint32_t height = load_le32(header + 8);
        bmp->top_down = height > INT32_MAX;
        bmp->size = (struct image_size){load_le32(header + 4), bmp->top_down ? -height : height};
        bmp->bits = load_le16(header + 14);
        bmp->compression = load_le32(header + 16);
        bmp->colors = load_le32(header + 32);
    }
    return check_image_size(bmp->size, error);
}

static int check_coding(const struct bmp *bmp, struct error *error)
{
    uint32_t bits = bmp->bits, compression = bmp->compression;
    bool indexed = bits == 1 || bits == 2 || bits == 4 || bits == 8;
    bool direct = bits == 16 || bits == 24 || bits == 32;
    if ((compression == RAW && (indexed || direct)) || (compression == RLE8 && bits == 8) ||
        (compression == RLE4 && bits == 4) ||
        ((compression == BITFIELDS || compression == ALPHA_BITFIELDS) && direct))
        return 0;
    return fail(error, EBADMSG, "compression %u at %u bits a pixel is not supported", compression,
                bits);
}

static int set_channel(struct channel *channel, uint32_t mask, struct error *error)
{
    if (mask == 0)
        return 0;
    uint32_t shift = __builtin_ctz(mask), bits = __builtin_popcount(mask);
    if (mask >> shift != (UINT64_C(1) << bits) - 1)
        return fail(error, EBADMSG, "the colour mask %#x has gaps", mask);
    channel->shift = shift + (bits > 8 ? bits - 8 : 0);
    channel->mask = mask >> channel->shift;
    for (uint32_t value = 0; value <= channel->mask; value++)
        channel->level[value] = value * 255 / channel->mask;
    return 0;
}

/* Moves `*end` past the masks where they follow the header. */
static int read_masks(struct bmp *bmp, const struct encoded_image *file, size_t *end,
                      struct error *error)
{
    static const uint32_t rgb555[] = {0x7c00, 0x3e0, 0x1f}, rgb888[] = {0xff0000, 0xff00, 0xff};
    uint32_t masks[IMAGE_CHANNELS] = {0};
    if (bmp->compression != RAW) {
        size_t at = FILE_HEADER + INFO_HEADER;
        *end = MAX(*end, at + sizeof(masks));
        if (*end > file->size)
            return fail_truncated(error);
        for (size_t i = 0; i < IMAGE_CHANNELS; i++)
            masks[i] = load_le32(file->data + at + 4 * i);
    }
    if (!(masks[0] | masks[1] | masks[2]))
        memcpy(masks, bmp->bits == 16 ? rgb555 : rgb888, sizeof(masks));
    int r = 0;
    for (int i = 0; i < IMAGE_CHANNELS; i++)
        r = r ?: set_channel(&bmp->channels[i], masks[i], error);
    /* As in Pillow, only a 32-bit file whose header has room for the mask has alpha. */
    if (r == 0 && bmp->compression != RAW && bmp->bits == 32 && bmp->header_bytes >= ALPHA_HEADER)
        r = set_channel(&bmp->channels[3], load_le32(file->data + FILE_HEADER + ALPHA_HEADER - 4),
                        error);
    return r;
}

/* Moves `*end` past the palette, which may stop short where the pixels begin. */
static int read_palette(struct bmp *bmp, const struct encoded_image *file, size_t pixel_offset,
                        size_t *end, struct error *error)
{
    size_t entry_bytes = bmp->header_bytes == CORE_HEADER ? 3 : 4;
    size_t colors = bmp->colors ?: 1U << bmp->bits;
    if (pixel_offset > *end)
        colors = MIN(colors, (pixel_offset - *end) / entry_bytes);
    const uint8_t *entries = file->data + *end;
    *end += colors * entry_bytes;
    if (*end > file->size)
        return fail_truncated(error);

    bmp->indexed.model = COLOR_INDEXED;
    bmp->indexed.samples = 1;
    bmp->indexed.bits = is_run_length(bmp) ? 8 : bmp->bits;
    for (size_t i = 0; i < MIN(colors, ARRAY_SIZE(bmp->indexed.palette)); i++)
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
            bmp->indexed.palette[i][channel] = entries[i * entry_bytes + 2 - channel];
    bool black_and_white = colors == 2 && bmp->bits == 1 &&
                           memcmp(bmp->indexed.palette, "\0\0\0\0\xff\xff\xff", 7) == 0;
    bmp->indexed.mode = black_and_white ? PIL_BILEVEL : PIL_P;
    return 0;
}

static int bmp_open(void *state, const struct encoded_image *file, struct stored_image *image,
                    struct error *error)
{
    struct bmp *bmp = state;
    int r = read_header(bmp, file, error) ?: check_coding(bmp, error);
    if (r < 0)
        return r;
    size_t offset = load_le32(file->data + 10), end = FILE_HEADER + bmp->header_bytes;
    r = bmp->bits <= 8 ? read_palette(bmp, file, offset, &end, error)
                       : read_masks(bmp, file, &end, error);
    if (r < 0)
        return r;
    offset = MAX(offset, end); /* some writers give 0, or forget the palette */

    /* Some writers leave out the last row's padding. */
    size_t row_bytes = div_round_up((uint64_t)bmp->size.width * bmp->bits, 8);
    bmp->stride = align_up(row_bytes, 4);
    size_t needed = is_run_length(bmp) ? 0 : bmp->stride * (bmp->size.height - 1) + row_bytes;
    if (offset + needed > file->size)
        return fail_truncated(error);
    bmp->pixels = file->data + offset;
    bmp->pixel_bytes = file->size - offset;

    if (bmp->bits <= 8)
        pixel_format_describe(&bmp->indexed, image);
    else
        image->mode = bmp->channels[3].mask ? PIL_RGBA : PIL_RGB;
    image->size = bmp->size;
    if (is_run_length(bmp))
        image->scratch_bytes = (size_t)bmp->size.width * bmp->size.height;
    return 0;
}

static void direct_to_rgb(const struct bmp *bmp, const uint8_t *row, uint32_t x, uint32_t count,
                          size_t channels, uint8_t *rgb)
{
    size_t step = bmp->bits / 8;
    const uint8_t *pixel = row + x * step;
    if (bmp->compression == RAW && step >= 3) {
        for (uint32_t i = 0; i < count; i++, pixel += step)
            for (int c = 0; c < IMAGE_CHANNELS; c++)
                *rgb++ = pixel[2 - c];
        return;
    }
    for (uint32_t i = 0; i < count; i++, pixel += step) {
        uint32_t value = step == 4 ? load_le32(pixel) : load_le16(pixel);
        if (step == 3)
            value |= (uint32_t)pixel[2] << 16;
        for (const struct channel *c = bmp->channels; c < bmp->channels + channels; c++)
            *rgb++ = c->level[value >> c->shift & c->mask];
    }
}

/* `rows` are in the file's order. */
static void send_rows(const struct bmp *bmp, const struct row_request *request, const uint8_t *rows,
                      size_t stride, struct image_rect part, struct strip *strip)
{
    for (uint32_t i = 0; i < part.height; i++) {
        const uint8_t *row = rows + (part.y + (bmp->top_down ? i : part.height - 1 - i)) * stride;
        if (bmp->bits <= 8)
            pixels_convert(&bmp->indexed, request->form, row, part.x, part.width,
                           strip_add_row(strip));
        else
            direct_to_rgb(bmp, row, part.x, part.width, request->pixel_bytes, strip_add_row(strip));
    }
    strip_flush(strip);
}

/* BMP's run-length coding of 4-bit and 8-bit palette indices. */

enum {
    END_OF_ROW,
    END_OF_IMAGE,
    MOVE
};

struct cursor {
    struct image_rect window;
    uint8_t *indices;
    uint32_t bits;
    uint64_t x, y;
};

/* A run takes all its pixels from one byte, with `step` 0; a literal has `step` 1. */
static void draw(struct cursor *cursor, const uint8_t *source, size_t step, uint32_t count)
{
    struct image_rect window = cursor->window;
    uint64_t start = cursor->x, end = MIN(start + count, window.x + window.width);
    cursor->x += count;
    if (cursor->y < window.y || cursor->y >= window.y + window.height)
        return;
    uint8_t *row = cursor->indices + (cursor->y - window.y) * window.width;
    for (uint64_t x = MAX(start, window.x); x < end; x++) {
        uint64_t i = x - start;
        row[x - window.x] =
            cursor->bits == 8 ? source[i * step] : source[i / 2 * step] >> (i % 2 ? 0 : 4) & 15;
    }
}

static bool is_finished(const struct cursor *cursor, struct image_size image)
{
    return cursor->y >= image.height || (cursor->y == image.height - 1 && cursor->x >= image.width);
}

/*
 * Decodes the part `window` of an image into `indices`, one byte a pixel, with rows counted in the
 * file's order. Pixels that the data skips are not written. False if the data is truncated.
 */
static bool bmp_rle_decode(const uint8_t *data, size_t size, uint32_t bits, struct image_size image,
                           struct image_rect window, uint8_t *indices)
{
    struct cursor cursor = {.window = window, .indices = indices, .bits = bits};
    for (size_t at = 0; !is_finished(&cursor, image);) {
        if (at + 2 > size)
            return false;
        uint32_t count = data[at], code = data[at + 1];
        at += 2;
        if (count > 0) {
            draw(&cursor, data + at - 1, 0, count);
        } else if (code == END_OF_ROW) {
            /* The zeros that pad a cut download read as empty rows, with no end-of-image code. */
            if (cursor.x == 0 && cursor.y == image.height - 1 && is_all_zero(data + at, size - at))
                return false;
            cursor.x = 0;
            cursor.y++;
        } else if (code == END_OF_IMAGE) {
            break;
        } else {
            size_t bytes = code == MOVE ? 2 : div_round_up((uint64_t)code * bits, 8);
            if (at + bytes > size)
                return false;
            if (code == MOVE) {
                cursor.x += data[at];
                cursor.y += data[at + 1];
            } else {
                draw(&cursor, data + at, 1, code);
            }
            at += align_up(bytes, 2);
        }
    }
    return true;
}

static int bmp_read(void *state, const struct row_request *request, struct error *error)
{
    const struct bmp *bmp = state;
    struct image_rect crop = request->crop;
    AUTO(strip) struct strip *strip = strip_for(request);
    if (!strip)
        return fail_no_memory(error);
    if (!bmp->top_down)
        crop.y = bmp->size.height - crop.y - crop.height;
    if (!is_run_length(bmp)) {
        send_rows(bmp, request, bmp->pixels, bmp->stride, crop, strip);
        return 0;
    }

    AUTO_FREE uint8_t *indices = calloc(crop.height, crop.width);
    if (!indices)
        return fail_no_memory(error);
    if (!bmp_rle_decode(bmp->pixels, bmp->pixel_bytes, bmp->bits, bmp->size, crop, indices))
        return fail_truncated(error);
    send_rows(bmp, request, indices, crop.width, (struct image_rect){0, 0, crop.width, crop.height},
              strip);
    return 0;
}

const struct codec bmp_codec = {
    .name = "BMP",
    .state_size = sizeof(struct bmp),
    .matches = bmp_matches,
    .open = bmp_open,
    .read = bmp_read,
};
