/* The private definition of struct transform. */
#pragma once

#include "transform/format.h"
#include "transform/steps.h"
#include "transform/transform.h"

struct transform {
    struct chain_state state; /* after the last step */
    struct format format;
    struct steps steps;
    bool borrows_steps, defers_erasing;
    bool channels_last, is_mask;
    uint8_t mask_fill;
};

/* Call after changing `state`. */
void chain_update_format(struct transform *transform);

/* Makes one sample's random draws, and fills `geometry`. Returns 0 or -EINVAL. */
int chain_plan(const struct transform *transform, struct draw_key key, struct image_size input,
               struct geometry *geometry, struct error *error);

/* Writes the geometry's patches over a sample's finished output. */
void chain_write_patches(const struct transform *transform, const struct geometry *geometry,
                         void *output);
