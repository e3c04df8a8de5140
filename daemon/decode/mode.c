#include "decode/mode.h"

#include "common/util.h"
#include "decode/bytes.h"

static const struct {
    const char *name;
    struct pixel_type pixel;
} modes[] = {
    [PIL_BILEVEL] = {"1", {DTYPE_BOOL, 1}},    [PIL_L] = {"L", {DTYPE_UINT8, 1}},
    [PIL_LA] = {"LA", {DTYPE_UINT8, 2}},       [PIL_P] = {"P", {DTYPE_UINT8, 1}},
    [PIL_PA] = {"PA", {DTYPE_UINT8, 2}},       [PIL_I16] = {"I;16", {DTYPE_UINT16, 1}},
    [PIL_I] = {"I", {DTYPE_INT32, 1}},         [PIL_F] = {"F", {DTYPE_FLOAT32, 1}},
    [PIL_RGB] = {"RGB", {DTYPE_UINT8, 3}},     [PIL_RGBA] = {"RGBA", {DTYPE_UINT8, 4}},
    [PIL_RGBX] = {"RGBX", {DTYPE_UINT8, 4}},   [PIL_CMYK] = {"CMYK", {DTYPE_UINT8, 4}},
    [PIL_YCBCR] = {"YCbCr", {DTYPE_UINT8, 3}}, [PIL_HSV] = {"HSV", {DTYPE_UINT8, 3}},
    [PIL_LAB] = {"LAB", {DTYPE_UINT8, 3}},
};

enum image_mode mode_named(const char *name, size_t length)
{
    /* I;16B, I;16L and I;16N differ from I;16 only in byte order. */
    if (length == strlen("I;16B") && memcmp(name, "I;16", 4) == 0 && is_one_of(name[4], "BLN"))
        return PIL_I16;
    for (enum image_mode mode = PIL_BILEVEL; mode < ARRAY_SIZE(modes); mode++) {
        if (strlen(modes[mode].name) == length && memcmp(modes[mode].name, name, length) == 0)
            return mode;
    }
    return PIL_UNKNOWN;
}

const char *mode_name(enum image_mode mode)
{
    return modes[mode].name;
}

struct pixel_type mode_pixel(enum image_mode mode)
{
    return modes[mode].pixel;
}
