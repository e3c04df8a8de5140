/* The operations that augmentation policies choose from. Comments give the meaning of `amount`. */
#pragma once

#include "transform/warp/plan.h"

/* RandAugment draws a number below INVERT, so a change of order changes its samples. */
enum operation {
    IDENTITY,
    SHEAR_X, /* by a slope, about the top left corner */
    SHEAR_Y,
    TRANSLATE_X, /* by pixels, to the left */
    TRANSLATE_Y, /* by pixels, upwards */
    ROTATE,      /* by degrees, anticlockwise */
    BRIGHTNESS,  /* these four by a factor */
    COLOR,
    CONTRAST,
    SHARPNESS,
    POSTERIZE, /* bits to keep */
    SOLARIZE,  /* the lowest level to invert */
    AUTO_CONTRAST,
    EQUALIZE,
    INVERT,
    SOLARIZE_ADD, /* levels (at most 128) to add to the darker half */
    BLUR,         /* with a standard deviation in pixels, up to BOX_BLUR_MAX_SIGMA */
};

void plan_operation(struct geometry *geometry, enum operation operation, double amount,
                    struct warp_style style);

static inline double draw_sign(struct draws *draws)
{
    return draw_below(draws, 2) ? -1 : 1;
}
