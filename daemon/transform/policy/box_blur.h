/* Pillow's GaussianBlur, which timm's policies use: three box filters in each direction. */
#pragma once

#include "transform/geometry.h"

/* Up to this sigma, a box is under five pixels wide. */
#define BOX_BLUR_MAX_SIGMA 2.0

void plan_box_blur(struct geometry *geometry, double sigma);
