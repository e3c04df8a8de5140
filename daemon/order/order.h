/* Which sample goes where. Pure functions: no table, and any position in constant time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "order/draw.h"

/*
 * Covers the order and all draws. Saved states record it, so every version stays on offer. A source
 * has the lowest version that gives its order.
 */
#define FIRST_ORDER_VERSION 1
#define ORDER_VERSION 2 /* adds stable splits, and mixes that restart in each epoch */

/* Of the fixed shuffle that splits are cut from. No one will pick it for a loader's. */
#define ORDER_SPLIT_SEED UINT64_C(0x73706c6974736565)

/* The sample at a position. Positions past the end, which fillers use, start over. */
uint64_t order_sample(struct draw_key key, uint64_t samples, bool shuffle);

/*
 * The same with runs of `block` neighbours kept together: 1 is the full shuffle, and 0 is none. The
 * runs begin at the multiples of `block` among the positions, and at other samples in each epoch.
 */
uint64_t order_in_blocks(struct draw_key key, uint64_t samples, uint32_t block);

/* The position whose sample is shown here, if each comes `repeats` times in a row on average. */
uint64_t order_unrepeated(uint64_t position, double repeats);

/* What to try at a position after `failures` damaged samples. */
uint64_t order_substitute(struct draw_key key, uint64_t samples, uint32_t failures);
