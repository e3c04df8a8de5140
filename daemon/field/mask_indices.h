/* Moves a mask's class indices through its chain. */
#pragma once

#include "field/picture.h"

struct index_range {
    int64_t least, most;
};

/* The values of uint8 or of a signed integer dtype. */
static inline struct index_range range_of(enum dtype dtype)
{
    int64_t most = INT64_MAX >> (64 - 8 * dtype_size(dtype));
    return dtype == DTYPE_UINT8 ? (struct index_range){0, UINT8_MAX}
                                : (struct index_range){-most - 1, most};
}

/* A Mask field, with the chain that moves its indices and the index that pads them. */
struct mask_chain {
    const struct field *field;
    struct transform *transform;
    int32_t fill;
};

/* Decodes the planned crop and writes the field's row. The worker's transformer holds `plan`. */
int mask_render(const struct mask_chain *chain, const struct picture *picture,
                struct field_worker *worker, struct draw_key key, const struct transform_plan *plan,
                uint8_t *output, struct error *error);
