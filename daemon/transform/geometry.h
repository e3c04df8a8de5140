/*
 * One sample's plan. Its geometric steps are merged into as few passes over the pixels as still
 * give the result of running them one by one. A pass does, in this order: crop, flip, resize, crop,
 * pad, crop, flip. Effects run between passes, and patches overwrite the last pass's output.
 */
#pragma once

#include <stdbool.h>

#include "transform/effect.h"
#include "transform/patch.h"

#define GEOMETRY_MAX_PASSES 256
#define GEOMETRY_MAX_EFFECTS 256
#define GEOMETRY_MAX_PATCHES 64

/* No side exceeds this at any point in a chain, so sums of sides fit 32 bits. */
#define GEOMETRY_MAX_SIDE (UINT32_C(1) << 30)

enum filter {
    FILTER_NEAREST,             /* Pillow's: the pixel under the output pixel's centre */
    FILTER_TORCH_NEAREST,       /* the pixel under the output pixel's corner */
    FILTER_TORCH_NEAREST_EXACT, /* as FILTER_NEAREST, with torch's tie-breaking */
    FILTER_BILINEAR,
    FILTER_BICUBIC,
    FILTER_LANCZOS,
    FILTER_HAMMING,
    FILTER_BOX,
};

static inline bool filter_is_nearest(enum filter filter)
{
    return filter < FILTER_BILINEAR;
}

struct resize_style {
    enum filter filter, mask_filter;
    /*
     * As Pillow 13: resize vertically first if that removes over twice as many rows as columns. The
     * order matters where bicubic overshoots, since levels are clipped after each direction.
     */
    bool may_go_vertically_first;
};

enum padding_mode {
    PADDING_CONSTANT,
    PADDING_EDGE,
    PADDING_REFLECT,
    PADDING_SYMMETRIC,
};

struct padding {
    enum padding_mode mode;
    uint8_t fill[IMAGE_CHANNELS];
};

/* Maps any position in the padding to the index in [0, length) that it repeats. */
int64_t padding_fold(int64_t position, int64_t length, enum padding_mode mode);

struct span {
    uint32_t start, length;
};

/* What a pass does along one direction, in the order of the fields. */
struct axis {
    struct span source; /* of the input; the filter sees nothing outside it */
    bool mirrored;
    uint32_t resized;
    struct span kept; /* of the resized pixels; padding surrounds it */
    int64_t origin;   /* where the output starts, counted from kept.start */
    uint32_t length;
    bool flipped;
};

struct pass {
    struct axis x, y;
    enum filter filter;
    struct padding padding;
    struct span effects; /* run on this pass's input; none for the first pass */
};

struct geometry {
    bool is_mask; /* pixels are class indices: never blend or recolour */
    uint8_t mask_fill;
    bool overflowed; /* an array below filled up, so the plan is invalid */
    uint32_t pass_count, effect_count, patch_count;
    struct pass passes[GEOMETRY_MAX_PASSES];
    struct planned_effect effects[GEOMETRY_MAX_EFFECTS];
    struct patch patches[GEOMETRY_MAX_PATCHES];
};

void geometry_start(struct geometry *geometry, struct image_size input);

/* The image's size after the steps so far. */
struct image_size geometry_size(const struct geometry *geometry);

void geometry_crop(struct geometry *geometry, struct image_rect rect);
void geometry_resize(struct geometry *geometry, struct image_size size, struct resize_style style);
void geometry_flip_horizontally(struct geometry *geometry);
void geometry_flip_vertically(struct geometry *geometry);

/* A crop that may reach outside the image. */
void geometry_crop_padded(struct geometry *geometry, int64_t x, int64_t y, struct image_size size,
                          struct padding padding);

/* Appends an effect. Copies `args`, which are passed to effect->apply(). */
void geometry_add_effect(struct geometry *geometry, const struct effect *effect, const void *args,
                         size_t args_size);

/* Appends a patch. After the first, only patches may be added. */
void geometry_add_patch(struct geometry *geometry, const struct patch *patch);

struct image_size pass_size(const struct pass *pass);

/* Whether the pass only crops: no resize, padding or flip. */
bool pass_only_crops(const struct pass *pass);

/* Narrows the pass to a part of its output. */
void pass_crop(struct pass *pass, struct image_rect rect);

/* The resized pixel that output `index` shows. For constant padding, the closest one. */
uint32_t axis_resized_index(const struct axis *axis, enum padding_mode mode, uint32_t index);

/* The smallest span that holds every axis_resized_index(). */
struct span axis_shown(const struct axis *axis, enum padding_mode mode);

/* The output indices that are not padding. May be empty. */
struct span axis_unpadded(const struct axis *axis);
