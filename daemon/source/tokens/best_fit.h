/* Best-fit-decreasing bin packing in linear time. Saved states depend on its exact result. */
#pragma once

#include <stdint.h>

#define BEST_FIT_END UINT32_MAX

/* Each bin is a list of items, the largest first. */
struct bins {
    uint32_t count;
    uint32_t *first; /* each bin's first item */
    uint32_t *next;  /* the item after each item, or BEST_FIT_END */
};

/* Sizes are below `capacity`; those of 0 are left out. `bins` needs cleanup even after -ENOMEM. */
int best_fit(const uint32_t *sizes, uint32_t count, uint32_t capacity, struct bins *bins);
void bins_cleanup(struct bins *bins);
