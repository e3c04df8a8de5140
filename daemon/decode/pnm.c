/* PBM, PGM and PPM, in their text (P1 to P3) and binary (P4 to P6) forms, and grey PFM (Pf). */
#include <ctype.h>
#include <math.h>

#include "common/util.h"
#include "decode/bytes.h"
#include "decode/codec.h"
#include "decode/pixels.h"

struct pnm {
    const uint8_t *at, *end;
    struct image_size size;
    bool text, bitmap, is_float;
    uint32_t samples, maxval;
    size_t row_bytes; /* of the binary forms */
    struct pixel_format format;
};

static bool pnm_matches(const uint8_t *data, size_t size)
{
    return size >= 3 && data[0] == 'P' && is_one_of(data[1], "123456f") &&
           (isspace(data[2]) || data[2] == '#');
}

/* Stops at the character that ends the line. */
static void skip_comment(struct pnm *pnm)
{
    if (pnm->at < pnm->end && *pnm->at == '#')
        while (pnm->at < pnm->end && *pnm->at != '\n' && *pnm->at != '\r')
            pnm->at++;
}

static void skip_space(struct pnm *pnm)
{
    for (skip_comment(pnm); pnm->at < pnm->end && isspace(*pnm->at); skip_comment(pnm))
        pnm->at++;
}

/* A text bitmap's pixels are one digit each, and need no space between them. */
static int read_number(struct pnm *pnm, bool one_digit, uint32_t *number, struct error *error)
{
    skip_space(pnm);
    if (pnm->at == pnm->end)
        return fail_truncated(error);
    if (!isdigit(*pnm->at))
        return fail(error, EBADMSG, "byte 0x%02x stands where a number should", *pnm->at);
    uint64_t value = 0;
    do {
        value = value * 10 + (*pnm->at++ - '0');
        if (value > UINT32_MAX)
            return fail(error, EBADMSG, "a number is too large");
    } while (!one_digit && pnm->at < pnm->end && isdigit(*pnm->at));
    *number = value;
    return 0;
}

/* Only the sign of a PFM's scale counts, as in Pillow: it gives the byte order. */
static int read_scale(struct pnm *pnm, struct error *error)
{
    char text[32] = "", *end;
    skip_space(pnm);
    memcpy(text, pnm->at, MIN(sizeof(text) - 1, (size_t)(pnm->end - pnm->at)));
    double scale = strtod(text, &end);
    if (!isnormal(scale))
        return fail(error, EBADMSG, "its scale is missing, zero or not finite");
    pnm->at += end - text;
    pnm->format.little_endian = scale < 0;
    return 0;
}

static int read_header(struct pnm *pnm, struct error *error)
{
    pnm->maxval = 1;
    int r = read_number(pnm, false, &pnm->size.width, error);
    r = r ?: read_number(pnm, false, &pnm->size.height, error);
    if (r == 0 && !pnm->bitmap)
        r = pnm->is_float ? read_scale(pnm, error) : read_number(pnm, false, &pnm->maxval, error);
    if (r < 0)
        return r;
    if (pnm->maxval == 0 || pnm->maxval > UINT16_MAX)
        return fail(error, EBADMSG, "the maximum value %u is not from 1 to 65535", pnm->maxval);
    skip_comment(pnm);
    if (pnm->at == pnm->end)
        return fail_truncated(error);
    if (!isspace(*pnm->at++))
        return fail(error, EBADMSG, "no white space ends the header");
    return check_image_size(pnm->size, error);
}

static void describe(struct pnm *pnm, struct stored_image *image)
{
    struct pixel_format *format = &pnm->format;
    format->model = COLOR_RGB;
    format->mode = PIL_RGB;
    format->samples = pnm->samples;
    format->bits = pnm->is_float ? 32 : pnm->bitmap ? 1 : pnm->maxval > 255 ? 16 : 8;
    if (pnm->is_float)
        format->deep = DTYPE_FLOAT32;
    if (pnm->samples == 1)
        pixel_format_set_grey(format, pnm->bitmap);
    if (format->mode == PIL_I16)
        format->mode = PIL_I; /* Pillow widens it */
    pixel_format_describe(format, image);
    image->size = pnm->size;
}

static int pnm_open(void *state, const struct encoded_image *file, struct stored_image *image,
                    struct error *error)
{
    struct pnm *pnm = state;
    uint8_t kind = file->data[1];
    pnm->at = file->data + 2;
    pnm->end = file->data + file->size;
    pnm->text = kind <= '3';
    pnm->bitmap = kind == '1' || kind == '4';
    pnm->is_float = kind == 'f';
    pnm->samples = kind == '3' || kind == '6' ? 3 : 1;
    int r = read_header(pnm, error);
    if (r < 0)
        return r;

    describe(pnm, image);
    size_t row_samples = (size_t)pnm->size.width * pnm->samples;
    pnm->row_bytes = div_round_up(row_samples * pnm->format.bits, 8);
    if ((pnm->text ? row_samples : pnm->row_bytes) * pnm->size.height >
        (size_t)(pnm->end - pnm->at))
        return fail_truncated(error);
    return 0;
}

/* From 0..maxval to 0..top, rounded half to even as in Pillow. */
static int32_t stretch(const struct pnm *pnm, uint32_t value, uint32_t top)
{
    return (int32_t)(pnm->maxval == top
                         ? value
                         : lrint((double)MIN(value, pnm->maxval) / pnm->maxval * top));
}

/* Stores sample `index` of a row. */
static void store_sample(const struct pnm *pnm, enum row_form form, uint32_t value, size_t index,
                         uint8_t *out)
{
    bool is_deep = pnm->format.deep;
    value ^= pnm->bitmap; /* in a PBM file, 1 is black */
    if (form == ROWS_RGB && pnm->samples == 1)
        memset(out + index * IMAGE_CHANNELS, stretch(pnm, value, UINT8_MAX), IMAGE_CHANNELS);
    else if (form == ROWS_INDICES && is_deep)
        memcpy(out + 2 * index, &(uint16_t){(uint16_t)value}, 2);
    else if (form == ROWS_ARRAY && is_deep)
        memcpy(out + 4 * index, &(int32_t){stretch(pnm, value, UINT16_MAX)}, 4);
    else
        out[index] =
            form == ROWS_INDICES || pnm->bitmap ? (uint8_t)value : stretch(pnm, value, UINT8_MAX);
}

/* Parses every row, so that a truncated file is an error whatever the crop. */
static int read_text(struct pnm *pnm, const struct row_request *request, struct strip *strip,
                     struct error *error)
{
    struct image_rect crop = request->crop;
    size_t first = (size_t)crop.x * pnm->samples, count = (size_t)crop.width * pnm->samples;
    for (uint32_t y = 0; y < pnm->size.height; y++) {
        uint8_t *out = y >= crop.y && y - crop.y < crop.height ? strip_add_row(strip) : NULL;
        for (size_t i = 0; i < (size_t)pnm->size.width * pnm->samples; i++) {
            uint32_t value;
            int r = read_number(pnm, pnm->bitmap, &value, error);
            if (r < 0)
                return r;
            if (value > pnm->maxval)
                return fail(error, EBADMSG, "the value %u is over the maximum of %u", value,
                            pnm->maxval);
            if (out && i >= first && i - first < count)
                store_sample(pnm, request->form, value, i - first, out);
        }
    }
    return 0;
}

static void read_binary(const struct pnm *pnm, const struct row_request *request,
                        struct strip *strip)
{
    struct image_rect crop = request->crop;
    bool needs_no_stretch =
        pnm->bitmap || pnm->is_float || pnm->maxval == 255 || request->form == ROWS_INDICES ||
        (pnm->maxval == UINT16_MAX && pnm->samples == 1 && request->form == ROWS_ARRAY);
    size_t first = (size_t)crop.x * pnm->samples, count = (size_t)crop.width * pnm->samples;
    for (uint32_t y = crop.y; y < crop.y + crop.height; y++) {
        /* A PFM's rows run from the bottom up. */
        const uint8_t *row =
            pnm->at + (pnm->is_float ? pnm->size.height - 1 - y : y) * pnm->row_bytes;
        uint8_t *out = strip_add_row(strip);
        if (needs_no_stretch) {
            pixels_convert(&pnm->format, request->form, row, crop.x, crop.width, out);
            continue;
        }
        for (size_t i = first; i < first + count; i++)
            store_sample(pnm, request->form, pnm->maxval > 255 ? load_be16(row + 2 * i) : row[i],
                         i - first, out);
    }
}

static int pnm_read(void *state, const struct row_request *request, struct error *error)
{
    struct pnm *pnm = state;
    AUTO(strip) struct strip *strip = strip_for(request);
    if (!strip)
        return fail_no_memory(error);
    if (pnm->text) {
        int r = read_text(pnm, request, strip, error);
        if (r < 0)
            return r;
    } else {
        read_binary(pnm, request, strip);
    }
    strip_flush(strip);
    return 0;
}

const struct codec pnm_codec = {
    .name = "PNM",
    .state_size = sizeof(struct pnm),
    .matches = pnm_matches,
    .open = pnm_open,
    .read = pnm_read,
};
