#include "decode/pixels.h"

#include <endian.h>
#include <string.h>

#include "common/util.h"
#include "decode/bytes.h"

static uint32_t color_samples(enum color_model model)
{
    return model == COLOR_INDEXED ? 1 : model == COLOR_RGB ? 3 : 4;
}

static struct pixel_type array_type(const struct pixel_format *format)
{
    if (!format->deep || format->mode == PIL_RGBA)
        return mode_pixel(format->mode);
    bool is_widened = format->mode == PIL_I && format->bits == 16;
    return (struct pixel_type){is_widened ? DTYPE_INT32 : format->deep, format->samples};
}

uint32_t pixel_samples_used(const struct pixel_format *format)
{
    return MAX(color_samples(format->model) + format->premultiplied, array_type(format).channels);
}

void pixel_format_set_grey(struct pixel_format *format, bool zero_is_white)
{
    uint32_t last = (1U << MIN(format->bits, 8)) - 1;
    format->model = COLOR_INDEXED;
    format->zero_is_white = zero_is_white;
    for (uint32_t i = 0; i <= last; i++)
        memset(format->palette[zero_is_white ? last - i : i], (int)(i * 255 / last),
               IMAGE_CHANNELS);
    if (format->bits <= 8) {
        format->mode = format->bits == 1 ? PIL_BILEVEL : PIL_L;
        return;
    }
    format->deep = format->deep ?: DTYPE_UINT16;
    format->mode = format->deep == DTYPE_UINT16   ? PIL_I16
                   : dtype_is_float(format->deep) ? PIL_F
                                                  : PIL_I;
}

void pixel_format_describe(const struct pixel_format *format, struct stored_image *image)
{
    image->mode = format->mode;
    image->array = array_type(format);
    if (format->model == COLOR_INDEXED)
        image->index_dtype = format->deep ?: DTYPE_UINT8;
}

/* The highest 8 bits of a sample of up to 16. */
static inline uint32_t load_sample(const struct pixel_format *format, const uint8_t *row, size_t x,
                                   uint32_t sample)
{
    size_t index = format->plane_bytes ? x : x * format->samples + sample;
    row += sample * format->plane_bytes;
    if (format->bits == 8)
        return row[index];
    if (format->bits == 16)
        return row[2 * index + format->little_endian];

    size_t bit = index * format->bits;
    uint32_t kept = MIN(format->bits, 8), end = bit % 8 + kept;
    uint32_t window = (uint32_t)row[bit / 8] << 8 | (end > 8 ? row[bit / 8 + 1] : 0);
    return window >> (16 - end) & ((1U << kept) - 1);
}

static void convert_pixel(const struct pixel_format *format, const uint8_t *row, size_t x,
                          uint8_t *rgb)
{
    uint32_t colors = color_samples(format->model), color[4] = {0};
    for (uint32_t i = 0; i < colors; i++)
        color[i] = load_sample(format, row, x, i);
    if (format->premultiplied) {
        uint32_t alpha = load_sample(format, row, x, colors);
        for (uint32_t i = 0; i < colors; i++)
            color[i] = alpha ? MIN(255, color[i] * 255 / alpha) : 0;
    }
    for (int i = 0; i < IMAGE_CHANNELS; i++) {
        if (format->model == COLOR_INDEXED)
            rgb[i] = format->palette[color[0]][i];
        else if (format->model == COLOR_CMYK)
            rgb[i] = light_through(255 - color[i], 255 - color[3]);
        else
            rgb[i] = color[i];
    }
}

/* One load and one store for each pixel. The next pixel overwrites the fourth byte. */
static void look_up_colors(const struct pixel_format *format, const uint8_t *index, size_t count,
                           uint8_t *rgb)
{
    size_t step = format->samples;
#pragma GCC unroll 4
    for (; count > 1; count--, index += step, rgb += IMAGE_CHANNELS)
        memcpy(rgb, format->palette[*index], sizeof(*format->palette));
    if (count)
        memcpy(rgb, format->palette[*index], IMAGE_CHANNELS);
}

static void to_rgb(const struct pixel_format *format, const uint8_t *row, uint32_t x,
                   uint32_t count, uint8_t *rgb)
{
    size_t step = format->samples;
    bool plain = format->bits == 8 && !format->plane_bytes && !format->premultiplied;
    if (plain && format->model == COLOR_RGB && step == IMAGE_CHANNELS) {
        memcpy(rgb, row + x * step, count * step);
    } else if (plain && format->model == COLOR_RGB) {
        for (size_t i = 0; i < count; i++)
            memcpy(rgb + i * IMAGE_CHANNELS, row + (x + i) * step, IMAGE_CHANNELS);
    } else if (plain && format->model == COLOR_INDEXED) {
        look_up_colors(format, row + x * step, count, rgb);
    } else {
        for (size_t i = 0; i < count; i++)
            convert_pixel(format, row, x + i, rgb + i * IMAGE_CHANNELS);
    }
}

/* A sample of 9 to 15 bits, or any whole number of bytes. */
static inline uint64_t load_deep(const uint8_t *row, size_t index, uint32_t bits, bool little)
{
    size_t bit = index * bits;
    const uint8_t *at = row + bit / 8;
    if (bits == 16)
        return little ? load_le16(at) : load_be16(at);
    if (bits == 32)
        return little ? load_le32(at) : load_be32(at);
    if (bits == 64) {
        uint64_t sample;
        memcpy(&sample, at, sizeof(sample));
        return little ? le64toh(sample) : be64toh(sample);
    }
    uint32_t end = bit % 8 + bits;
    uint32_t window = (uint32_t)at[0] << 16 | (uint32_t)at[1] << 8 | (end > 16 ? at[2] : 0);
    return window >> (24 - end) & ((1U << bits) - 1);
}

/* Unsigned 16-bit samples, as PNG and PGM store them, to numbers of 2 or 4 bytes. */
static void load_big_endian(const uint8_t *in, size_t count, size_t size, uint8_t *out)
{
    for (size_t i = 0; size == 2 && i < count; i++)
        memcpy(out + 2 * i, &(uint16_t){(uint16_t)load_be16(in + 2 * i)}, 2);
    for (size_t i = 0; size == 4 && i < count; i++)
        memcpy(out + 4 * i, &(uint32_t){load_be16(in + 2 * i)}, 4);
}

/* Writes one channel of deep grey. As in Pillow, it is not inverted where zero is white. */
static void to_deep_channel(const struct pixel_format *format, struct pixel_type type,
                            uint32_t channel, const uint8_t *row, size_t x, size_t count,
                            uint8_t *out)
{
    size_t size = dtype_size(type.dtype), step = format->plane_bytes ? 1 : format->samples;
    size_t index = x * step + (format->plane_bytes ? 0 : channel), out_step = pixel_bytes(type);
    uint32_t bits = format->bits;
    bool little = format->little_endian, is_int16 = format->deep == DTYPE_INT16;
    row += channel * format->plane_bytes;
    out += channel * size;
    if (step == 1 && type.channels == 1 && bits == 8 * size &&
        little == (BYTE_ORDER == LITTLE_ENDIAN)) {
        memcpy(out, row + index * size, count * size);
        return;
    }
    if (step == 1 && type.channels == 1 && bits == 16 && !little && !is_int16) {
        load_big_endian(row + 2 * index, count, size, out);
        return;
    }
    for (size_t i = 0; i < count; i++, index += step, out += out_step) {
        uint64_t sample = load_deep(row, index, bits, little);
        if (size == 2)
            memcpy(out, &(uint16_t){(uint16_t)sample}, 2);
        else if (size == 4)
            memcpy(out, &(int32_t){is_int16 ? (int16_t)sample : (int32_t)sample}, 4);
        else
            memcpy(out, &sample, 8);
    }
}

/* Inlined with a constant `bits`, which divides 8, so that every shift is a constant too. */
__attribute__((always_inline)) static inline void unpack_bytes(uint32_t bits, const uint8_t *bytes,
                                                               size_t count, uint8_t *out)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t byte = bytes[i];
#pragma GCC unroll 8
        for (uint32_t used = bits; used <= 8; used += bits)
            *out++ = byte >> (8 - used) & ((1U << bits) - 1);
    }
}

/* For one sample a pixel, of 1, 2 or 4 bits. */
static void unpack_indices(const struct pixel_format *format, const uint8_t *row, size_t x,
                           size_t count, uint8_t *out)
{
    size_t per_byte = 8 / format->bits, end = x + count;
    for (; x < end && x % per_byte; x++)
        *out++ = load_sample(format, row, x, 0);
    size_t bytes = (end - x) / per_byte;
    if (format->bits == 1)
        unpack_bytes(1, row + x / per_byte, bytes, out);
    else if (format->bits == 2)
        unpack_bytes(2, row + x / per_byte, bytes, out);
    else
        unpack_bytes(4, row + x / per_byte, bytes, out);
    for (size_t i = bytes * per_byte; x + i < end; i++)
        out[i] = load_sample(format, row, x + i, 0);
}

static void to_indices(const struct pixel_format *format, const uint8_t *row, size_t x,
                       size_t count, uint8_t *out)
{
    if (format->deep) {
        to_deep_channel(format, (struct pixel_type){format->deep, 1}, 0, row, x, count, out);
    } else if (format->bits == 8 && format->samples == 1 && !format->zero_is_white) {
        memcpy(out, row + x, count);
    } else if (8 % format->bits == 0 && format->samples == 1 && !format->zero_is_white) {
        unpack_indices(format, row, x, count, out);
    } else {
        uint32_t inversion = format->zero_is_white ? (1U << format->bits) - 1 : 0;
        for (size_t i = 0; i < count; i++)
            out[i] = load_sample(format, row, x + i, 0) ^ inversion;
    }
}

static void to_array_pixel(const struct pixel_format *format, uint32_t channels, const uint8_t *row,
                           size_t x, uint8_t *out)
{
    if (format->mode == PIL_RGBA) {
        convert_pixel(format, row, x, out);
        out[3] = load_sample(format, row, x, color_samples(format->model));
        return;
    }
    for (uint32_t channel = 0; channel < channels; channel++)
        out[channel] = load_sample(format, row, x, channel);
    if (format->mode == PIL_L || format->mode == PIL_LA)
        out[0] = format->palette[out[0]][0];
}

static void to_array(const struct pixel_format *format, const uint8_t *row, uint32_t x,
                     uint32_t count, uint8_t *out)
{
    struct pixel_type type = array_type(format);
    if (dtype_size(type.dtype) > 1) {
        for (uint32_t channel = 0; channel < type.channels; channel++)
            to_deep_channel(format, type, channel, row, x, count, out);
    } else if (format->mode == PIL_BILEVEL || format->mode == PIL_P) {
        to_indices(format, row, x, count, out);
    } else if (format->mode == PIL_RGB) {
        to_rgb(format, row, x, count, out);
    } else if (format->bits == 8 && format->samples == type.channels && !format->plane_bytes &&
               !format->premultiplied && !format->zero_is_white) {
        memcpy(out, row + (size_t)x * type.channels, (size_t)count * type.channels);
    } else {
        for (size_t i = 0; i < count; i++)
            to_array_pixel(format, type.channels, row, x + i, out + i * type.channels);
    }
}

void pixels_convert(const struct pixel_format *format, enum row_form form, const uint8_t *row,
                    uint32_t x, uint32_t count, uint8_t *out)
{
    if (form == ROWS_RGB)
        to_rgb(format, row, x, count, out);
    else if (form == ROWS_INDICES)
        to_indices(format, row, x, count, out);
    else
        to_array(format, row, x, count, out);
}
