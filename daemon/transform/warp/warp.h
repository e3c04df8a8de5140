/* Affine warps of a whole image, with Pillow's geometry. */
#pragma once

#include "base/image.h"

struct warp_kernels;

/* One input coordinate as a function of the output position. Pixel centres are at n + 0.5. */
struct coordinate {
    double per_x, per_y, offset;
};

/* Uses Pillow's order of operations, whose rounding decides a centre exactly on an edge. */
static inline double coordinate_at(const struct coordinate *coordinate, double x, double y)
{
    return coordinate->per_x * x + coordinate->per_y * y + coordinate->offset;
}

struct interval {
    double low, high;
};

/* The coordinate's range over an output of this size, corners included. */
struct interval coordinate_bounds(const struct coordinate *coordinate, struct image_size size);

struct affine_map {
    struct coordinate x, y;
};

enum warp_filter {
    WARP_NEAREST,
    WARP_BILINEAR,
    WARP_BICUBIC,
};

/*
 * Pillow gives a warped image a hard edge. torchvision's bilinear warp of a tensor treats
 * everything outside the input as 0, so the edge fades over one pixel.
 */
struct warp_edge {
    bool fades;
    bool has_fill; /* torchvision then blends the faded edge with the fill, by coverage again */
    float zero[IMAGE_CHANNELS]; /* the levels that stand for the value 0 */
};

struct warp {
    struct affine_map map; /* finite */
    struct image_size input, output;
    enum warp_filter filter;
    uint8_t fill[IMAGE_CHANNELS]; /* for pixels whose centre comes from outside the input */
    struct warp_edge edge;
    bool on_tensor; /* nearest breaks ties as torchvision's tensor code does */
};

size_t warp_scratch_bytes(const struct warp *warp);

/* Both images are packed RGB, and IMAGE_ROW_SLACK bytes after the input can be read. */
void warp_run(const struct warp *warp, const struct warp_kernels *kernels, const uint8_t *input,
              uint8_t *output, uint8_t *scratch);
