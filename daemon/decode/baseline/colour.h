/*
 * Chroma upsampling and YCbCr to RGB, written with vector.h. Even and odd pixels are processed
 * separately, as 16-bit values, and interleaved by the last shuffle.
 */
#pragma once

#include "common/util.h"
#include "decode/baseline/kernels.h"

#define STEP_PIXELS sizeof(vector)
#define CHROMA_CENTRE 128

struct colour {
    vector red, green, blue;
};

/* libjpeg's factors have 16 bits of fraction. For red and blue, 14 round the same for any input. */
INLINE struct colour to_colour(vector luma, vector cb, vector cr)
{
    vector half = V(set1_epi32)(1 << 15);
    vector low = V(add_epi32)(weigh(V(unpacklo_epi16)(cb, cr), -22554, 65536 - 46802), half);
    vector high = V(add_epi32)(weigh(V(unpackhi_epi16)(cb, cr), -22554, 65536 - 46802), half);
    vector green = V(packs_epi32)(V(srai_epi32)(low, 16), V(srai_epi32)(high, 16));
    return (struct colour){
        V(add_epi16)(luma, V(mulhrs_epi16)(V(add_epi16)(cr, cr), V(set1_epi16)(22970))),
        V(add_epi16)(V(sub_epi16)(luma, cr), green),
        V(add_epi16)(luma, V(mulhrs_epi16)(V(add_epi16)(cb, cb), V(set1_epi16)(29033))),
    };
}

/* Stores one 16-byte third of the 48 output bytes that each 128 bits of input produce. */
INLINE void store_third(uint8_t *rgb, size_t third, vector bytes)
{
#pragma GCC unroll 4
    for (int index = 0; index < GROUP_BLOCKS; index++) {
        vector_part part = part_of(bytes, index);
        memcpy(rgb + (IMAGE_CHANNELS * (size_t)index + third) * sizeof(part), &part, sizeof(part));
    }
}

/* A constant shuffle mask whose byte i is from(i, ...). */
#define SHUFFLE(from, ...)                                                                    \
    repeat((vector_part){from(0, __VA_ARGS__), from(1, __VA_ARGS__), from(2, __VA_ARGS__),    \
                         from(3, __VA_ARGS__), from(4, __VA_ARGS__), from(5, __VA_ARGS__),    \
                         from(6, __VA_ARGS__), from(7, __VA_ARGS__), from(8, __VA_ARGS__),    \
                         from(9, __VA_ARGS__), from(10, __VA_ARGS__), from(11, __VA_ARGS__),  \
                         from(12, __VA_ARGS__), from(13, __VA_ARGS__), from(14, __VA_ARGS__), \
                         from(15, __VA_ARGS__)})

INLINE uint8_t pixel_at(int byte, int third)
{
    return (uint8_t)((16 * third + byte) / IMAGE_CHANNELS);
}

/*
 * A channel's vector holds its 8 even pixels, then its 8 odd ones. As 16 mod 3 is 1, each byte
 * position holds a given channel in exactly one of the three thirds.
 */
INLINE uint8_t plane_source(int byte, int channel)
{
    int pixel = pixel_at(byte, (channel + 2 * byte) % IMAGE_CHANNELS);
    return (uint8_t)(pixel / 2 + pixel % 2 * 8);
}

INLINE uint8_t every_third(int byte, int phase)
{
    return byte % IMAGE_CHANNELS == phase ? 0xff : 0;
}

INLINE void store_pixels(uint8_t *rgb, struct colour even, struct colour odd)
{
    vector red = V(shuffle_epi8)(V(packus_epi16)(even.red, odd.red), SHUFFLE(plane_source, 0));
    vector green =
        V(shuffle_epi8)(V(packus_epi16)(even.green, odd.green), SHUFFLE(plane_source, 1));
    vector blue = V(shuffle_epi8)(V(packus_epi16)(even.blue, odd.blue), SHUFFLE(plane_source, 2));
    vector at1 = SHUFFLE(every_third, 1), at2 = SHUFFLE(every_third, 2);
    store_third(rgb, 0, blend(blend(red, green, at1), blue, at2));
    store_third(rgb, 1, blend(blend(green, blue, at1), red, at2));
    store_third(rgb, 2, blend(blend(blue, red, at1), green, at2));
}

INLINE vector even_bytes(vector bytes)
{
    return bytes & V(set1_epi16)(0xff);
}

INLINE vector odd_bytes(vector bytes)
{
    return V(srli_epi16)(bytes, 8);
}

INLINE vector centred(vector chroma)
{
    return V(sub_epi16)(chroma, V(set1_epi16)(CHROMA_CENTRE));
}

static void grey(const uint8_t *luma, size_t width, uint8_t *rgb)
{
    for (size_t x = 0; x < width; x += STEP_PIXELS, rgb += IMAGE_CHANNELS * STEP_PIXELS) {
        vector levels = load(luma + x);
        store_third(rgb, 0, V(shuffle_epi8)(levels, SHUFFLE(pixel_at, 0)));
        store_third(rgb, 1, V(shuffle_epi8)(levels, SHUFFLE(pixel_at, 1)));
        store_third(rgb, 2, V(shuffle_epi8)(levels, SHUFFLE(pixel_at, 2)));
    }
}

static void full_chroma(const struct sample_row *samples, size_t width, uint8_t *rgb)
{
    const struct sample_row row = *samples;
    for (size_t x = 0; x < width; x += STEP_PIXELS, rgb += IMAGE_CHANNELS * STEP_PIXELS) {
        vector luma = load(row.luma + x), cb = load(row.chroma[0] + x),
               cr = load(row.chroma[1] + x);
        store_pixels(rgb,
                     to_colour(even_bytes(luma), centred(even_bytes(cb)), centred(even_bytes(cr))),
                     to_colour(odd_bytes(luma), centred(odd_bytes(cb)), centred(odd_bytes(cr))));
    }
}

#define STRETCH_PIXELS 512
#define STRETCH_SAMPLES (STRETCH_PIXELS / 2 + STEP_PIXELS / 2)

/* Computes 3 * near + far, starting one sample before the first. */
INLINE void blend_rows(const uint8_t *near, const uint8_t *far, size_t count, int16_t *sums)
{
    for (size_t i = 0; i < count + 2; i += STEP_PIXELS / 2) {
        vector thrice = V(mullo_epi16)(load_widened(near + i - 1), V(set1_epi16)(3));
        *(vector *)(sums + i) = V(add_epi16)(thrice, load_widened(far + i - 1));
    }
}

/* Computes (3 * sum + its neighbour on `side` + bias) / 16. The bias also centres the chroma. */
INLINE vector interpolate(const int16_t *sum, int side, vector bias)
{
    vector thrice = V(mullo_epi16)(load(sum), V(set1_epi16)(3));
    return V(srai_epi16)(V(add_epi16)(V(add_epi16)(thrice, load(sum + side)), bias), 4);
}

/* libjpeg's "fancy" upsampling. Even and odd pixels round differently, to avoid a bias. */
static void half_chroma(const struct sample_row *samples, size_t width, uint8_t *rgb)
{
    const struct sample_row row = *samples;
    bool has_far = row.far_chroma[0];
    vector even_bias = V(set1_epi16)((has_far ? 8 : 4) - 16 * CHROMA_CENTRE);
    vector odd_bias = V(set1_epi16)((has_far ? 7 : 8) - 16 * CHROMA_CENTRE);
    _Alignas(vector) int16_t sums[2][STRETCH_SAMPLES];
    for (size_t start = 0; start < width; start += STRETCH_PIXELS) {
        size_t pixels = align_up(MIN(width - start, STRETCH_PIXELS), STEP_PIXELS);
        for (size_t c = 0; c < 2; c++)
            blend_rows(row.chroma[c] + start / 2,
                       (has_far ? row.far_chroma[c] : row.chroma[c]) + start / 2, pixels / 2,
                       sums[c]);
        for (size_t x = 0; x < pixels; x += STEP_PIXELS, rgb += IMAGE_CHANNELS * STEP_PIXELS) {
            vector luma = load(row.luma + start + x);
            const int16_t *cb = sums[0] + 1 + x / 2, *cr = sums[1] + 1 + x / 2;
            store_pixels(rgb,
                         to_colour(even_bytes(luma), interpolate(cb, -1, even_bias),
                                   interpolate(cr, -1, even_bias)),
                         to_colour(odd_bytes(luma), interpolate(cb, 1, odd_bias),
                                   interpolate(cr, 1, odd_bias)));
        }
    }
}
