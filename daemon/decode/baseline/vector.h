/*
 * Vector primitives, so that one source of the pixel kernels serves every vector width. The
 * includer defines `vector`, V() to name an intrinsic of that width, GROUP_BLOCKS as the number of
 * 128-bit parts in a vector, and the functions declared here.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

INLINE vector load(const void *bytes);

/* Half a vector of bytes, as 16-bit values. */
INLINE vector load_widened(const void *bytes);

INLINE vector repeat(__m128i part);
INLINE __m128i part_of(vector whole, int index);

/* The bytes of `b` where those of the mask are all ones, and else those of `a`. */
INLINE vector blend(vector a, vector b, vector mask);

INLINE bool has_any_of(vector values, vector bits);

/* In each part: 32-bit words 0 and 2 of `a`, then those of `b`. And the same for words 1 and 3. */
INLINE vector even_words(vector a, vector b);
INLINE vector odd_words(vector a, vector b);

/* The weighted sum of each pair of 16-bit values. */
INLINE vector weigh(vector pairs, int16_t first, int16_t second)
{
    return V(madd_epi16)(pairs, V(set1_epi32)(second * 65536 + (uint16_t)first));
}
