/*
 * A sliding window on a scan's bits, with byte stuffing (the zero after each 0xff) removed so that
 * decoders can load bits unchecked. They check for an overrun afterwards: the buffer has room for
 * one.
 */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The most bytes that a decoder may consume between calls to window_fill(). */
#define WINDOW_REACH 6144
/* window_peek() returns at least this many valid bits. */
#define PEEK_BITS 57

struct window {
    const uint8_t *next, *end; /* what is left of the file */
    bool at_marker;            /* `next` is at a marker or at the end of the file */
    uint32_t size;             /* in bytes */
    uint32_t position;         /* in bits */
    uint8_t bytes[3 * WINDOW_REACH];
};

void window_open(struct window *window, const uint8_t *start, const uint8_t *end, uint32_t bit);

/* Drops the bytes before the position, which must be within the window, and takes in more. */
void window_slide(struct window *window);

static inline bool window_is_low(const struct window *window)
{
    return !window->at_marker && window->position / 8 + WINDOW_REACH > window->size;
}

static inline void window_fill(struct window *window)
{
    if (window_is_low(window))
        window_slide(window);
}

static inline bool window_is_overrun(const struct window *window)
{
    return window->position > 8 * window->size;
}

/* Skips the current byte's padding bits and then `marker`. False if the marker is not there. */
bool window_pass_marker(struct window *window, uint8_t marker);

static inline uint8_t restart_marker(uint32_t intervals_done)
{
    return 0xd0 + (intervals_done - 1) % 8;
}

/* The first bit is at the top. */
static inline uint64_t load_bits(const uint8_t *bytes)
{
    uint64_t bits;
    memcpy(&bits, bytes, sizeof(bits));
    return be64toh(bits);
}

static inline uint64_t window_peek(const struct window *window, uint64_t position)
{
    return load_bits(window->bytes + position / 8) << position % 8;
}
