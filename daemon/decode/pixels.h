/* Rows of stored samples to RGB, array elements or class indices, with Pillow's arithmetic. */
#pragma once

#include <stdbool.h>

#include "decode/codec.h"

enum color_model {
    COLOR_INDEXED, /* palette images, and grey through a ramp palette */
    COLOR_RGB,
    COLOR_CMYK,
};

struct pixel_format {
    enum color_model model;
    enum image_mode mode;
    uint32_t bits;      /* per sample, packed from the top; RGB keeps the highest 8 of up to 16 */
    uint32_t samples;   /* per pixel; those that the mode lacks are dropped */
    enum dtype deep;    /* the dtype of grey samples of over 8 bits; otherwise 0 */
    bool little_endian; /* of samples of 16, 32 or 64 bits */
    bool premultiplied; /* colours are premultiplied by alpha */
    bool zero_is_white;
    size_t plane_bytes;      /* from one sample's plane to the next; 0 where they are interleaved */
    uint8_t palette[256][4]; /* RGB, and a spare byte */
};

/* How many of a pixel's samples pixels_convert() may read. */
uint32_t pixel_samples_used(const struct pixel_format *format);

/* Makes the palette a ramp for the format's bit depth, and sets the mode of grey without alpha. */
void pixel_format_set_grey(struct pixel_format *format, bool zero_is_white);

/* Sets the image's mode, and the types that pixels_convert() gives. */
void pixel_format_describe(const struct pixel_format *format, struct stored_image *image);

/* Converts `count` pixels of a row, from pixel `x` on. */
void pixels_convert(const struct pixel_format *format, enum row_form form, const uint8_t *row,
                    uint32_t x, uint32_t count, uint8_t *out);

/* Multiplies two fractions of 255, rounded: the light that passes through two inks. */
static inline uint8_t light_through(uint32_t a, uint32_t b)
{
    return (a * b + 127) / 255;
}
