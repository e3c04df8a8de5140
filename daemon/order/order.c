#include "order/order.h"

#include <math.h>

#include "common/util.h"

/* Four rounds would do for wide halves; small datasets need more to mix evenly. */
#define ROUNDS 8
#define MIN_BITS 6

/* A Feistel network: a keyed bijection of the `bits`-bit numbers. */
static uint64_t permute(uint64_t value, unsigned bits, struct draws round_keys)
{
    unsigned low_bits = bits / 2;
    uint64_t low_mask = (UINT64_C(1) << low_bits) - 1;
    uint64_t high_mask = (UINT64_C(1) << (bits - low_bits)) - 1;
    uint64_t low = value & low_mask;
    uint64_t high = value >> low_bits;
    for (unsigned round = 0; round < ROUNDS; round += 2) {
        high ^= mix64(low ^ draw_bits(&round_keys)) & high_mask;
        low ^= mix64(high ^ draw_bits(&round_keys)) & low_mask;
    }
    return high << low_bits | low;
}

uint64_t order_sample(struct draw_key key, uint64_t samples, bool shuffle)
{
    uint64_t sample = key.position % samples;
    if (!shuffle)
        return sample;

    key.position = 0;
    struct draws round_keys = draws_for(key, DRAW_SHUFFLE);
    unsigned bits = MAX(MIN_BITS, 64 - __builtin_clzll((samples - 1) | 1));
    /* Cycle walking: permuting until the value is in range gives a bijection of that range. */
    do
        sample = permute(sample, bits, round_keys);
    while (sample >= samples);
    return sample;
}

uint64_t order_in_blocks(struct draw_key key, uint64_t samples, uint32_t block)
{
    if (block <= 1)
        return order_sample(key, samples, block == 1);
    uint64_t place = key.position % samples, whole_blocks = samples / block;
    key.position = place / block;
    if (key.position < whole_blocks)
        place = order_sample(key, whole_blocks, true) * block + place % block;

    /* Rotate in each epoch, so that the runs, including the short last one, hold other samples. */
    key.position = 0;
    struct draws rotation = draws_for(key, DRAW_ROTATION);
    return (place + draw_below(&rotation, samples)) % samples;
}

uint64_t order_unrepeated(uint64_t position, double repeats)
{
    if (repeats <= 1 || position >> 52)
        return position;
    /* As Python's //, which floors the true quotient and not the rounded one. fmod() is exact. */
    double whole = (double)position - fmod((double)position, repeats);
    return (uint64_t)round(whole / repeats);
}

uint64_t order_substitute(struct draw_key key, uint64_t samples, uint32_t failures)
{
    struct draws draws = draws_for(key, DRAW_SUBSTITUTE);
    draws.counter = failures;
    return draw_below(&draws, samples);
}
