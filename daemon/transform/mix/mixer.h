/* The private definition of a mixer. Each library's recipe is a weighted choice among methods. */
#pragma once

#include "transform/mix/mix.h"

#define MIXER_MAX_METHODS 16

enum method_kind {
    METHOD_NONE,
    METHOD_BLEND,
    METHOD_CUT,         /* torchvision's box: twice the truncated half of each side */
    METHOD_CUT_TIMM,    /* timm's: whole sides are truncated */
    METHOD_CUT_BOUNDED, /* sides within `bounds`, as fractions of the image's; never clipped */
};

struct method {
    double weight;
    enum method_kind kind;
    double alpha;
    double bounds[2];
};

/* Which row each row is mixed with, and which rows share one draw. */
enum pairing {
    PAIRING_PREVIOUS_ROW,
    PAIRING_REVERSED_BATCH,
    PAIRING_REVERSED_PAIR,
    PAIRING_REVERSED_ROW,
};

struct mixer {
    struct mixer_needs needs;
    enum pairing pairing;
    bool keeps_drawn_share; /* labels ignore that the box was clipped */
    double smoothing;
    uint32_t method_count;
    struct method methods[MIXER_MAX_METHODS];
};

/* What one row takes from its partner. */
struct row_mix {
    double own_share; /* of its label; and of its pixels, unless it takes a box */
    bool takes_box;
    struct image_rect box;
};

struct row_mix mixer_draw(const struct mixer *mixer, struct draw_key key, struct image_size size);
