/* Adds affine warps to one sample's plan. */
#pragma once

#include "transform/op.h"
#include "transform/warp/warp.h"

struct warp_style {
    enum warp_filter filter;
    uint8_t fill[IMAGE_CHANNELS];
    struct warp_edge edge;
    bool on_tensor, mask_on_tensor;
};

#define WARP_STYLE_KEYS "interpolation", "mask_interpolation", "fill"

/* Reads WARP_STYLE_KEYS. The default is nearest. Without a fill, `style` keeps its `has_fill`. */
int arg_warp_style(const json_t *step, const struct chain_state *state, struct warp_style *style,
                   struct error *error);

/* In pixels from the top left corner. */
struct pivot {
    bool is_given; /* else the image's middle */
    double x, y;
};

/* A rotation, in degrees anticlockwise. */
struct rotation {
    double angle;
    struct pivot pivot;
    bool expand; /* enlarge the output to fit the image rotated about its middle */
};

/* Shears, rotates clockwise and scales about the pivot, then translates. Angles are in degrees. */
struct motion {
    double shear_x, shear_y, angle, scale, move_x, move_y;
    struct pivot pivot;
};

void plan_warp(struct geometry *geometry, struct affine_map map, struct warp_style style);
void plan_warp_to(struct geometry *geometry, struct affine_map map, struct image_size output,
                  struct warp_style style);
void plan_rotation(struct geometry *geometry, struct rotation rotation, struct warp_style style);
void plan_motion(struct geometry *geometry, struct motion motion, struct warp_style style);
