/* The reference implementation of the blur kernels. */
#include "common/util.h"
#include "transform/kernels/blur.h"

#define WHITE (255 << BLUR_FRACTION_BITS)

static inline int round_shift(int value, int bits)
{
    return (value + (1 << (bits - 1))) >> bits;
}

static void down(const struct blur_taps *taps, const uint8_t *const *rows, size_t length,
                 int16_t *output)
{
    for (size_t at = 0; at < length; at += BLUR_GROUP) {
        int sums[BLUR_GROUP] = {0};
        for (ptrdiff_t tap = 0; tap <= taps->radius; tap++) {
            const uint8_t *above = rows[-tap] + at, *below = rows[tap] + at;
            for (size_t i = 0; i < BLUR_GROUP; i++)
                sums[i] += round_shift((above[i] + below[i]) * taps->weights[tap],
                                       BLUR_WEIGHT_BITS - BLUR_FRACTION_BITS);
        }
        for (size_t i = 0; i < BLUR_GROUP; i++)
            output[at + i] = (int16_t)MIN(sums[i], WHITE);
    }
}

static void across(const struct blur_taps *taps, const int16_t *values, size_t length,
                   uint8_t *output)
{
    for (size_t at = 0; at < length; at += BLUR_GROUP) {
        int sums[BLUR_GROUP] = {0};
        for (size_t tap = 0; tap <= taps->radius; tap++) {
            const int16_t *left = values + at - tap * IMAGE_CHANNELS;
            const int16_t *right = values + at + tap * IMAGE_CHANNELS;
            for (size_t i = 0; i < BLUR_GROUP; i++)
                sums[i] += round_shift((int16_t)(left[i] + right[i]) * taps->weights[tap],
                                       BLUR_WEIGHT_BITS);
        }
        for (size_t i = 0; i < BLUR_GROUP; i++)
            output[at + i] = (uint8_t)MIN(round_shift(sums[i], BLUR_FRACTION_BITS), 255);
    }
}

const struct blur_kernels scalar_blur_kernels = {down, across};
