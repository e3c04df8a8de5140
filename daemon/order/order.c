#include "order/order.h"

#include <math.h>

#include "common/util.h"

/* Four rounds would do for wide halves; small datasets need more to mix evenly. */
#define ROUNDS 8
#define MIN_BITS 6

/* Values that go through the rounds side by side, so that their multiplications overlap. */
#define LANES 64
#define FEWEST_VECTOR_LANES 16

/* A Feistel network: a keyed bijection of the numbers that have as many bits as the samples. */
struct network {
    uint64_t keys[ROUNDS];
    unsigned low_bits;
    uint64_t low_mask, high_mask;
};

static struct network network_for(struct draw_key key, uint64_t samples)
{
    unsigned bits = MAX(MIN_BITS, 64 - __builtin_clzll((samples - 1) | 1)), low_bits = bits / 2;
    struct network network = {.low_bits = low_bits,
                              .low_mask = (UINT64_C(1) << low_bits) - 1,
                              .high_mask = (UINT64_C(1) << (bits - low_bits)) - 1};
    key.position = 0;
    struct draws draws = draws_for(key, DRAW_SHUFFLE);
    for (unsigned round = 0; round < ROUNDS; round++)
        network.keys[round] = draw_bits(&draws);
    return network;
}

/* Permutes up to LANES values in place. */
__attribute__((always_inline)) static inline void permute_lanes(const struct network *network,
                                                                uint64_t *values, size_t count)
{
    uint64_t low[LANES], high[LANES];
    for (size_t i = 0; i < count; i++) {
        low[i] = values[i] & network->low_mask;
        high[i] = values[i] >> network->low_bits;
    }
    for (unsigned round = 0; round < ROUNDS; round += 2) {
        for (size_t i = 0; i < count; i++)
            high[i] ^= mix64(low[i] ^ network->keys[round]) & network->high_mask;
        for (size_t i = 0; i < count; i++)
            low[i] ^= mix64(high[i] ^ network->keys[round + 1]) & network->low_mask;
    }
    for (size_t i = 0; i < count; i++)
        values[i] = high[i] << network->low_bits | low[i];
}

#ifdef __x86_64__
/* The same code. Built for AVX2, it takes half the time for a batch's worth of values. */
__attribute__((target("avx2"))) static void permute_avx2(const struct network *network,
                                                         uint64_t *values, size_t count)
{
    permute_lanes(network, values, count);
}
#endif

static void permute(const struct network *network, uint64_t *values, size_t count)
{
#ifdef __x86_64__
    if (count >= FEWEST_VECTOR_LANES && __builtin_cpu_supports("avx2")) {
        permute_avx2(network, values, count);
        return;
    }
#endif
    permute_lanes(network, values, count);
}

void order_shuffled_samples(struct draw_key key, uint32_t stride, uint64_t samples, size_t count,
                            uint64_t *ids)
{
    struct network network = network_for(key, samples);
    uint64_t values[LANES];
    size_t places[LANES], busy = 0;
    for (size_t next = 0; next < count || busy > 0;) {
        for (; next < count && busy < LANES; busy++, key.position += stride) {
            values[busy] = key.position < samples ? key.position : key.position % samples;
            places[busy] = next++;
        }
        permute(&network, values, busy);
        /* Cycle walking: permuting until the value is in range gives a bijection of that range. */
        size_t kept = 0;
        for (size_t i = 0; i < busy; i++) {
            ids[places[i]] = values[kept] = values[i];
            places[kept] = places[i];
            kept += values[kept] >= samples;
        }
        busy = kept;
    }
}

uint64_t order_sample(struct draw_key key, uint64_t samples, bool shuffle)
{
    uint64_t sample = key.position % samples;
    if (shuffle)
        order_shuffled_samples(key, 1, samples, 1, &sample);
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
