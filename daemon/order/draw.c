#include "order/draw.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* Mixing between words keeps (seed 1, epoch 0) apart from (seed 0, epoch 1). */
static uint64_t absorb(uint64_t state, uint64_t word)
{
    return mix64(state ^ mix64(word + GOLDEN_RATIO)) + GOLDEN_RATIO;
}

struct draws draws_for(struct draw_key key, uint32_t operation)
{
    uint64_t state = absorb(0, key.seed);
    state = absorb(state, key.epoch);
    state = absorb(state, key.position);
    return (struct draws){.key = absorb(state, operation)};
}

uint64_t draw_bits(struct draws *draws)
{
    return mix64(draws->key + ++draws->counter * GOLDEN_RATIO);
}

uint64_t draw_below(struct draws *draws, uint64_t bound)
{
    /* The bias is under bound / 2^64, so no draw is rejected and each call costs one counter. */
    return (uint64_t)(((unsigned __int128)draw_bits(draws) * bound) >> 64);
}

double draw_unit(struct draws *draws)
{
    return (double)(draw_bits(draws) >> 11) * 0x1p-53;
}
