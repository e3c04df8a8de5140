/* The reference implementation of the colour kernels. */
#include <math.h>
#include <string.h>

#include "common/util.h"
#include "transform/kernels/color.h"

static inline uint8_t blend(int base, int level, float factor)
{
    int blended = (int)((float)base + factor * (float)(level - base));
    return (uint8_t)MIN(MAX(blended, 0), 255);
}

static inline uint8_t gray_of(const uint8_t *pixel)
{
    return (
        uint8_t)((pixel[0] * GRAY_RED + pixel[1] * GRAY_GREEN + pixel[2] * GRAY_BLUE + 0x8000) >>
                 16);
}

static void blend_with_level(uint8_t *pixels, size_t count, uint8_t base, float factor)
{
    uint8_t table[256];
    for (int level = 0; level < 256; level++)
        table[level] = blend(base, level, factor);
    for (size_t i = 0; i < count * IMAGE_CHANNELS; i++)
        pixels[i] = table[pixels[i]];
}

static void blend_with_gray(uint8_t *pixels, size_t count, float factor)
{
    for (; count > 0; count--, pixels += IMAGE_CHANNELS) {
        uint8_t gray = gray_of(pixels);
        for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
            pixels[channel] = blend(gray, pixels[channel], factor);
    }
}

static inline int sum_across(const uint8_t *value)
{
    return value[-IMAGE_CHANNELS] + value[0] + value[IMAGE_CHANNELS];
}

static void blend_with_smooth(const uint8_t *pixels, size_t stride, size_t count, float factor,
                              uint8_t *output)
{
    for (size_t i = 0; i < count * IMAGE_CHANNELS; i++) {
        const uint8_t *value = pixels + i;
        int sum = sum_across(value - stride) + sum_across(value) + sum_across(value + stride);
        output[i] = blend((sum + 4 * *value + 6) / 13, *value, factor);
    }
}

static void make_gray(uint8_t *pixels, size_t count)
{
    for (; count > 0; count--, pixels += IMAGE_CHANNELS)
        memset(pixels, gray_of(pixels), IMAGE_CHANNELS);
}

static uint64_t sum_gray(const uint8_t *pixels, size_t count)
{
    uint64_t sum = 0;
    for (; count > 0; count--, pixels += IMAGE_CHANNELS)
        sum += gray_of(pixels);
    return sum;
}

/*
 * Rounds exactly as Pillow does. Where 255 * hue is an integer, rounding decides between that
 * integer and the one below, a difference of up to six levels in RGB.
 */
static inline int hue_of(const uint8_t *pixel, int highest, int lowest)
{
    size_t top = pixel[0] == highest ? 0 : pixel[1] == highest ? 1 : 2;
    int next = pixel[(top + 1) % IMAGE_CHANNELS], previous = pixel[(top + 2) % IMAGE_CHANNELS];
    float gap = (float)(highest - MAX(next, previous)) / (float)(highest - lowest);
    float sixths = next >= previous ? (float)(2 * top + 1) - gap : (float)(2 * top) - 1 + gap;
    float turns = sixths / 6 + (sixths < 0 ? 1.0F : 0.0F);
    return (int)((double)turns * 255);
}

/* Returns value * (1 - share / 255^2), rounded to the nearest level. */
static inline uint8_t dim(int value, int share)
{
    return (uint8_t)(value - (value * share + 255 * 255 / 2) / (255 * 255));
}

static void shift_hue(uint8_t *pixels, size_t count, uint8_t shift)
{
    for (; count > 0; count--, pixels += IMAGE_CHANNELS) {
        int highest = MAX(MAX(pixels[0], pixels[1]), pixels[2]);
        int lowest = MIN(MIN(pixels[0], pixels[1]), pixels[2]);
        if (highest == lowest)
            continue;
        int saturation = (int)((double)((float)(highest - lowest) / (float)highest) * 255);
        int angle = 6 * (uint8_t)(hue_of(pixels, highest, lowest) + shift);
        /* A circle is 6 * 255. A channel is full within 255 of its own hue, and fades over 255. */
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
            int away = __builtin_abs(angle - channel * 2 * 255);
            away = MIN(away, 6 * 255 - away);
            pixels[channel] = dim(highest, saturation * MIN(MAX(away - 255, 0), 255));
        }
    }
}

/* Angles are scaled by the pixel's range of levels, which avoids all divisions. */
static void turn_hue(uint8_t *pixels, size_t count, float sixths)
{
    for (; count > 0; count--, pixels += IMAGE_CHANNELS) {
        float red = pixels[0], green = pixels[1], blue = pixels[2];
        float highest = MAX(MAX(red, green), blue), range = highest - MIN(MIN(red, green), blue);
        float hue = red == highest     ? green - blue
                    : green == highest ? blue - red + 2 * range
                                       : red - green + 4 * range;
        hue += sixths * range;
        /* A channel is full within a sixth of its own hue, and fades over the next sixth. */
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
            float away = fabsf(hue - (float)(2 * channel) * range);
            away = MIN(away, fabsf(away - 6 * range));
            pixels[channel] = (uint8_t)(highest + 0.5F - MIN(MAX(away - range, 0), range));
        }
    }
}

static void apply_rule(uint8_t *pixels, size_t count, struct tone_rule rule)
{
    for (size_t i = 0; i < count * IMAGE_CHANNELS; i++) {
        int level = pixels[i];
        level = level <= rule.last_low ? MIN(level + rule.add, 255) : level ^ rule.flip;
        pixels[i] = (uint8_t)(level & rule.keep);
    }
}

static struct extremes find_extremes(const uint8_t *pixels, size_t count)
{
    struct extremes found = {.lowest = {255, 255, 255}};
    for (; count > 0; count--, pixels += IMAGE_CHANNELS) {
        for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
            found.lowest[channel] = MIN(found.lowest[channel], pixels[channel]);
            found.highest[channel] = MAX(found.highest[channel], pixels[channel]);
        }
    }
    return found;
}

const struct color_kernels scalar_color_kernels = {
    .blend_with_level = blend_with_level,
    .blend_with_gray = blend_with_gray,
    .blend_with_smooth = blend_with_smooth,
    .make_gray = make_gray,
    .sum_gray = sum_gray,
    .shift_hue = shift_hue,
    .turn_hue = turn_hue,
    .apply_rule = apply_rule,
    .find_extremes = find_extremes,
};
