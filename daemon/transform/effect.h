/* An effect is an operation that needs the whole image, so it runs between two streaming passes. */
#pragma once

#include <stdbool.h>

#include "base/image.h"

#define EFFECT_ARGS_BYTES 96

/* Spare bytes before and after an image, so that kernels need not handle a partial vector. */
#define CANVAS_LEAD 64
#define CANVAS_SLACK 256

/*
 * Images are packed RGB with no gaps between rows. CANVAS_LEAD bytes before each and CANVAS_SLACK
 * after it hold arbitrary values and may be read. Those after the output may be overwritten.
 */
struct canvas {
    const uint8_t *input;
    uint8_t *output; /* equal to `input` for an in-place effect */
    struct image_size input_size, output_size;
    void *scratch;  /* aligned to 64 bytes */
    bool vectorize; /* AVX2 may be used */
};

/* The address of avx2_<name> or of scalar_<name>. */
#ifdef __x86_64__
#define CANVAS_KERNELS(canvas, name) ((canvas)->vectorize ? &avx2_##name : &scalar_##name)
#else
#define CANVAS_KERNELS(canvas, name) ((void)(canvas), &scalar_##name)
#endif

struct effect {
    void (*apply)(const void *args, const struct canvas *canvas);
    struct image_size output; /* 0 by 0 means the size of the input */
    size_t scratch_bytes;
    bool in_place;
    bool moves_pixels; /* if so, the effect applies to masks too */
};

/* An effect, with its arguments for one sample. */
struct planned_effect {
    struct effect effect;
    _Alignas(double) uint8_t args[EFFECT_ARGS_BYTES];
};

static inline size_t pixel_count(struct image_size size)
{
    return (size_t)size.width * size.height;
}
