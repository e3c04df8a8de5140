/* Colour operations, added to one sample's plan. The results equal Pillow's. */
#pragma once

#include "transform/geometry.h"

/* A factor of 1 changes nothing, and 0 gives black, the mean gray, gray or a smoothed image. */
void plan_brightness(struct geometry *geometry, double factor);
void plan_contrast(struct geometry *geometry, double factor);
void plan_saturation(struct geometry *geometry, double factor);
void plan_sharpness(struct geometry *geometry, double factor);

/* `turns` is from -0.5 to 0.5. Even 0 changes pixels, by the round trip through 8-bit HSV. */
void plan_hue(struct geometry *geometry, double turns);

/* Matches torchvision on a tensor, which holds HSV in floats, rather than Pillow. */
void plan_tensor_hue(struct geometry *geometry, double turns);

void plan_grayscale(struct geometry *geometry);

/* Keeps the highest `bits`, from 0 to 8. */
void plan_posterize(struct geometry *geometry, uint32_t bits);

/* Inverts the levels from `threshold` up. */
void plan_solarize(struct geometry *geometry, double threshold);

/* Adds to the levels below `threshold`, up to 255. */
void plan_solarize_add(struct geometry *geometry, uint32_t add, double threshold);

/* Maps levels through 256 numbers for each channel, which must outlast the plan. */
void plan_look_up(struct geometry *geometry, const double *levels);

void plan_invert(struct geometry *geometry);
void plan_autocontrast(struct geometry *geometry);
void plan_equalize(struct geometry *geometry);
