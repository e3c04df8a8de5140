/* The order of a dataset mixture: one endless sequence that interleaves its parts by weight. */
#pragma once

#include <stddef.h>

#include "order/draw.h"

/*
 * The scale of weights. It is coarser than a double, so that 7 of 10 and 0.7 give the same order.
 */
#define BLEND_WHOLE 0x1p40

/* Both arrays are running totals that start at 0, with `count` + 1 entries. */
struct blend {
    size_t count;
    uint64_t *weight_before, *first_id;
};

/* The sample id at a position, in log(count) steps. `block` is as for order_in_blocks(). */
uint64_t blend_sample(const struct blend *blend, uint64_t seed, uint64_t position, uint32_t block);

size_t blend_part_of(const struct blend *blend, uint64_t id);
