/* Hashes that are equal on every machine and in every release, since saved states hold them. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

static inline uint64_t hash_number(uint64_t number, uint64_t seed)
{
    number = htole64(number);
    return XXH64(&number, sizeof(number), seed);
}

static inline uint64_t hash_numbers(const uint64_t *numbers, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        seed = hash_number(numbers[i], seed);
    return seed;
}

/* A hash for source.order_options, which is never 0. */
static inline uint32_t hash_option(uint64_t number, uint64_t seed)
{
    return (uint32_t)hash_number(number, seed) | 1;
}

static inline uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH64(text, strlen(text), seed);
}
