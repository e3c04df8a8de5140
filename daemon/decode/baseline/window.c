#include "decode/baseline/window.h"

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__AARCH64EL__)
#include <arm_neon.h>
#endif

#include "common/util.h"

#define STEP 32
#define FILL_TO (2 * WINDOW_REACH - 2 * STEP)

#ifdef __AARCH64EL__
/* Four bits for each byte, which are set if the byte is 0xff. */
static inline uint64_t find_0xff(uint8x16_t bytes)
{
    return (uint64_t)vshrn_n_u16((uint16x8_t)vceqq_u8(bytes, vdupq_n_u8(0xff)), 4);
}
#endif

/* Copies up to a step of bytes, and counts those before the first 0xff. */
static inline size_t copy_plain(uint8_t *output, const uint8_t *input, size_t available)
{
#ifdef __AVX2__
    if (available >= STEP) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)input);
        _mm256_storeu_si256((__m256i *)output, bytes);
        return _tzcnt_u32(_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(-1))));
    }
#elif defined(__AARCH64EL__)
    if (available >= STEP) {
        uint8x16_t first = vld1q_u8(input), second = vld1q_u8(input + 16);
        vst1q_u8(output, first);
        vst1q_u8(output + 16, second);
        if (vmaxvq_u8(vmaxq_u8(first, second)) != 0xff)
            return STEP;
        uint64_t in_first = find_0xff(first);
        return in_first ? __builtin_ctzll(in_first) / 4
                        : 16 + __builtin_ctzll(find_0xff(second)) / 4;
    }
#endif
    size_t count = 0;
    for (; count < MIN(available, STEP) && input[count] != 0xff; count++)
        output[count] = input[count];
    return count;
}

static void read_more(struct window *window)
{
    const uint8_t *next = window->next, *end = window->end;
    size_t size = window->size;
    while (size < FILL_TO) {
        size_t plain = copy_plain(window->bytes + size, next, end - next);
        /* A branch, so that the next load does not depend on this load's result. */
        if (__builtin_expect(plain == STEP, 1)) {
            next += STEP;
            size += STEP;
            continue;
        }
        next += plain;
        size += plain;
        if (end - next < 2 || next[1] != 0) {
            window->at_marker = true;
            break;
        }
        window->bytes[size++] = 0xff;
        next += 2;
    }
    window->next = next;
    window->size = (uint32_t)size;
}

void window_open(struct window *window, const uint8_t *start, const uint8_t *end, uint32_t bit)
{
    window->next = start;
    window->end = end;
    window->at_marker = false;
    window->size = 0;
    window->position = bit;
    read_more(window);
}

void window_slide(struct window *window)
{
    uint32_t used = window->position / 8;
    window->size -= used;
    window->position %= 8;
    memmove(window->bytes, window->bytes + used, window->size);
    read_more(window);
}

bool window_pass_marker(struct window *window, uint8_t marker)
{
    if (!window->at_marker || div_round_up(window->position, 8) != window->size ||
        window->end - window->next < 2 || window->next[1] != marker)
        return false;
    window_open(window, window->next + 2, window->end, 0);
    return true;
}
