/*
 * Vector primitives, so that one source of the pixel kernels serves every vector width. The
 * includer defines `vector`; V() to name an operation on one, as x86's intrinsics do; GROUP_BLOCKS
 * as the number of 128-bit parts in a vector; and the functions declared here.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* 128 bits, which a list of bytes initialises on any CPU. */
typedef uint8_t vector_part __attribute__((vector_size(16)));

INLINE vector load(const void *bytes);

/* Half a vector of bytes, as 16-bit values. */
INLINE vector load_widened(const void *bytes);

INLINE vector repeat(vector_part part);
INLINE vector_part part_of(vector whole, int index);

/* The bytes of `b` where those of the mask are all ones, and else those of `a`. */
INLINE vector blend(vector a, vector b, vector mask);

INLINE bool has_any_of(vector values, vector bits);

/* In each part: 32-bit words 0 and 2 of `a`, then those of `b`. And the same for words 1 and 3. */
INLINE vector even_words(vector a, vector b);
INLINE vector odd_words(vector a, vector b);

/* Stores the first 8 bytes at `low`, and the others at `high`. */
INLINE void store_halves(uint8_t *low, uint8_t *high, vector_part part)
{
    typedef double halves __attribute__((vector_size(16))); /* x86 stores a double from any lane */
    double first = ((halves)part)[0], second = ((halves)part)[1];
    memcpy(low, &first, sizeof(first));
    memcpy(high, &second, sizeof(second));
}

/* The weighted sum of each pair of 16-bit values. */
INLINE vector weigh(vector pairs, int16_t first, int16_t second)
{
    return V(madd_epi16)(pairs, V(set1_epi32)(second * 65536 + (uint16_t)first));
}
