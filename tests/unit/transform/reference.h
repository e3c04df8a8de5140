/* Geometric steps done the plain way: one at a time, on whole images. */
#pragma once

#include "tests/unit/transform/support.h"

/* Runs steps from random_step(), drawing as a chain from chain_from_json() does. */
struct picture reference_run(const json_t *steps, struct draw_key key, struct picture input);

/* With weights in double precision, and rounding to 8 bits after each direction. */
struct picture reference_resize(struct picture input, struct image_size size, bool bicubic);
