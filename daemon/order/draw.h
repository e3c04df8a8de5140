/*
 * Random draws as a pure function of (seed, epoch, position, operation, counter). Changing a
 * result here changes every user's samples: it needs a new ORDER_VERSION.
 */
#pragma once

#include <stdint.h>

struct draw_key {
    uint64_t seed, epoch, position;
};

/* Operation numbers. A chain's random steps count up from its base. */
enum {
    DRAW_SHUFFLE = 0,
    DRAW_SUBSTITUTE = 1,
    DRAW_MIX = 2,
    DRAW_BLEND = 3,
    DRAW_ROTATION = 4,
    DRAW_CHAIN_SPAN = 1 << 16,
    DRAW_SHARED_CHAIN = DRAW_CHAIN_SPAN,   /* the loader's transform */
    DRAW_FIELD_CHAIN = 2 * DRAW_CHAIN_SPAN /* field n's own transform is n spans further on */
};

struct draws {
    uint64_t key, counter;
};

struct draws draws_for(struct draw_key key, uint32_t operation);

uint64_t draw_bits(struct draws *draws);

/* Uniform in [0, bound). `bound` must not be 0. */
uint64_t draw_below(struct draws *draws, uint64_t bound);

/* Uniform in [0, 1). */
double draw_unit(struct draws *draws);

/* A bijection of 64-bit words in which each input bit reaches every output bit. */
static inline uint64_t mix64(uint64_t x)
{
    /* The constants are David Stafford's "Mix13", as in SplitMix64. */
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}
