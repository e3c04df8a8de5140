/* The sample order, as pure functions with no table: any position takes constant time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "order/draw.h"

/*
 * Versions of the order and of all draws. Saved states record one, so old versions stay supported.
 * Each source uses the lowest version that gives its order.
 */
#define FIRST_ORDER_VERSION 1
#define ORDER_VERSION 2 /* adds stable splits, and mixes that restart in each epoch */

/* The seed of the fixed shuffle that splits are cut from. Unlikely to equal a loader's seed. */
#define ORDER_SPLIT_SEED UINT64_C(0x73706c6974736565)

/* The sample at `key.position`. Positions past the end, used for filler samples, wrap around. */
uint64_t order_sample(struct draw_key key, uint64_t samples, bool shuffle);

/* The shuffled order_sample() of `count` positions, which are `stride` apart. Much quicker. */
void order_shuffled_samples(struct draw_key key, uint32_t stride, uint64_t samples, size_t count,
                            uint64_t *ids);

/*
 * Like order_sample(), but keeps runs of `block` neighbouring samples together: 1 is a full
 * shuffle, and 0 is no shuffle. Runs start at positions that are multiples of `block`, and at
 * different samples in each epoch.
 */
uint64_t order_in_blocks(struct draw_key key, uint64_t samples, uint32_t block);

/*
 * Maps a position to the original order, where each sample is repeated `repeats` times on average.
 */
uint64_t order_unrepeated(uint64_t position, double repeats);

/* The replacement sample to try at a position after `failures` damaged samples. */
uint64_t order_substitute(struct draw_key key, uint64_t samples, uint32_t failures);
