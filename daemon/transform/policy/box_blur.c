#include "transform/policy/box_blur.h"

#include <math.h>
#include <string.h>

#include "common/util.h"
#include "transform/policy/box_blur_avx2.h"

#define PASSES 3
#define REACH (BOX_TAPS / 2)
#define BOX_WEIGHT_ONE (UINT32_C(1) << BOX_WEIGHT_BITS)

static void filter(const struct canvas *canvas, const uint8_t *const *taps, const struct box *box,
                   size_t count, uint8_t *output)
{
#ifdef __x86_64__
    if (canvas->vectorize) {
        box_filter_avx2(taps, box, count, output);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++) {
        uint32_t beside = taps[1][i] + taps[3][i], beyond = taps[0][i] + taps[4][i];
        uint32_t sum = box->inside_weight * (taps[2][i] + (box->is_wide ? beside : 0)) +
                       box->end_weight * (box->is_wide ? beyond : beside);
        output[i] = (uint8_t)((sum + BOX_WEIGHT_ONE / 2) >> BOX_WEIGHT_BITS);
    }
}

static void blur_row(const struct canvas *canvas, const struct box *box, const uint8_t *row,
                     uint8_t *output)
{
    size_t bytes = (size_t)canvas->input_size.width * IMAGE_CHANNELS;
    uint8_t *extended = canvas->scratch, *middle = extended + (size_t)REACH * IMAGE_CHANNELS;
    const uint8_t *taps[BOX_TAPS];
    for (size_t tap = 0; tap < BOX_TAPS; tap++)
        taps[tap] = extended + tap * IMAGE_CHANNELS;
    for (int pass = 0; pass < PASSES; pass++, row = output) {
        memcpy(middle, row, bytes);
        for (size_t at = 0; extended + at < middle; at += IMAGE_CHANNELS) {
            memcpy(extended + at, row, IMAGE_CHANNELS);
            memcpy(middle + bytes + at, row + bytes - IMAGE_CHANNELS, IMAGE_CHANNELS);
        }
        filter(canvas, taps, box, bytes, output);
    }
}

static void blur_columns(const struct canvas *canvas, const struct box *box, const uint8_t *input,
                         uint8_t *output)
{
    size_t bytes = (size_t)canvas->input_size.width * IMAGE_CHANNELS;
    size_t height = canvas->input_size.height;
    for (size_t y = 0; y < height; y++) {
        const uint8_t *taps[BOX_TAPS];
        for (size_t tap = 0; tap < BOX_TAPS; tap++)
            taps[tap] = input + MIN(MAX(y + tap, REACH) - REACH, height - 1) * bytes;
        filter(canvas, taps, box, bytes, output + y * bytes);
    }
}

static size_t extended_row_bytes(struct image_size size)
{
    return ((size_t)size.width + BOX_TAPS) * IMAGE_CHANNELS + IMAGE_ROW_SLACK;
}

static void apply(const void *args, const struct canvas *canvas)
{
    size_t bytes = (size_t)canvas->input_size.width * IMAGE_CHANNELS;
    uint8_t *spare = (uint8_t *)canvas->scratch + extended_row_bytes(canvas->input_size);
    for (size_t y = 0; y < canvas->input_size.height; y++)
        blur_row(canvas, args, canvas->input + y * bytes, spare + y * bytes);
    blur_columns(canvas, args, spare, canvas->output);
    blur_columns(canvas, args, canvas->output, spare);
    blur_columns(canvas, args, spare, canvas->output);
}

/*
 * The box with fractional ends that has a given variance, from Gwosdek et al., "Theoretical
 * Foundations of Gaussian Convolution by Extended Box Filtering". In float32, like Pillow's.
 */
static struct box box_with(float variance)
{
    float whole = floorf(((float)sqrt(12.0 * variance + 1) - 1) / 2);
    float fraction = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                     (6 * (variance - (whole + 1) * (whole + 1)));
    uint32_t inner = (uint32_t)((float)BOX_WEIGHT_ONE / ((whole + fraction) * 2 + 1));
    uint32_t end = (BOX_WEIGHT_ONE - (2 * (uint32_t)whole + 1) * inner) / 2;
    return (struct box){whole > 0, inner, end};
}

void plan_box_blur(struct geometry *geometry, double sigma)
{
    struct image_size size = geometry_size(geometry);
    struct box box = box_with((float)sigma * (float)sigma / PASSES);
    struct effect effect = {
        .apply = apply,
        .in_place = true,
        .scratch_bytes =
            extended_row_bytes(size) + pixel_count(size) * IMAGE_CHANNELS + CANVAS_SLACK,
    };
    geometry_add_effect(geometry, &effect, &box, sizeof(box));
}
