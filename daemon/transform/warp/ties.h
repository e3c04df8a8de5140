/*
 * A tie is an output pixel whose centre comes from the border between two input pixels. Most warps
 * have next to none, but a scale of 0.5 or a quarter turn can have whole rows of them.
 */
#pragma once

#include "transform/warp/warp.h"

bool warp_has_ties(const struct warp *warp);

/* A nearest warp in torchvision's float32 arithmetic, whose rounding decides each tie. */
void warp_nearest_as_tensor(const struct warp *warp, const uint8_t *input, uint8_t *output);
