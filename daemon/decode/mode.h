/* Pillow's image modes, and the dtype and channel count of each as a NumPy array. */
#pragma once

#include "common/dtype.h"

struct pixel_type {
    enum dtype dtype;
    uint32_t channels;
};

#define RGB_PIXEL ((struct pixel_type){DTYPE_UINT8, 3})

static inline size_t pixel_bytes(struct pixel_type type)
{
    return dtype_size(type.dtype) * type.channels;
}

enum image_mode {
    PIL_UNKNOWN,
    PIL_BILEVEL, /* "1" */
    PIL_L,
    PIL_LA,
    PIL_P,
    PIL_PA,
    PIL_I16,
    PIL_I,
    PIL_F,
    PIL_RGB,
    PIL_RGBA,
    PIL_RGBX,
    PIL_CMYK,
    PIL_YCBCR,
    PIL_HSV,
    PIL_LAB,
};

/* PIL_UNKNOWN for any other name. `name` need not end in a NUL. */
enum image_mode mode_named(const char *name, size_t length);
const char *mode_name(enum image_mode mode);
struct pixel_type mode_pixel(enum image_mode mode);

static inline bool mode_has_alpha(enum image_mode mode)
{
    return mode == PIL_LA || mode == PIL_PA || mode == PIL_RGBA;
}
