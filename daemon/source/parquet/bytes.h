/* Bytes to read and bytes to write. A failure is remembered, so a caller can check once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/list.h"
#include "common/util.h"

/* Whatever lies past the end reads as zero, and sets `damaged`. */
struct cursor {
    const uint8_t *at, *end;
    bool damaged;
};

static inline struct cursor cursor_over(const uint8_t *bytes, size_t size)
{
    return (struct cursor){bytes, size ? bytes + size : bytes, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

/* The next `size` bytes. Empty and damaged if there are fewer. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    const uint8_t *start = cursor->at;
    if (size > cursor_left(cursor)) {
        *cursor = (struct cursor){cursor->end, cursor->end, true};
        return *cursor;
    }
    if (size)
        cursor->at += size;
    return (struct cursor){start, cursor->at, false};
}

/* A little-endian number of up to 8 bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
    struct cursor bytes = cursor_take(cursor, size);
    uint64_t number = 0;
    for (size_t i = 0; i < cursor_left(&bytes); i++)
        number |= (uint64_t)bytes.at[i] << 8 * i;
    return number;
}

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_number(cursor, 1);
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    cursor->damaged = true;
    return 0;
}

static inline int64_t cursor_zigzag(struct cursor *cursor)
{
    uint64_t number = cursor_varint(cursor);
    return (int64_t)(number >> 1 ^ (0 - (number & 1)));
}

/* The caller frees it. NULL if memory is short. */
static inline char *cursor_text(struct cursor bytes)
{
    return strndup(bytes.at ? (const char *)bytes.at : "", cursor_left(&bytes));
}

/* `text` must not be empty. */
static inline bool cursor_equals(struct cursor bytes, const char *text)
{
    return cursor_left(&bytes) == strlen(text) && memcmp(bytes.at, text, strlen(text)) == 0;
}

/* Under 2 GiB, so that Arrow's 32-bit offsets reach all of a buffer. */
#define BUFFER_MAX_SIZE GIB

/* Starts zeroed. */
struct buffer {
    uint8_t *bytes;
    size_t size, capacity;
    bool failed; /* it could not grow */
};

/* Adds `size` bytes for the caller to fill. NULL on failure. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    if (size >= buffer->capacity - buffer->size &&
        (size >= BUFFER_MAX_SIZE - buffer->size ||
         array_reserve(&buffer->bytes, &buffer->capacity, buffer->size + size + 1, 1) < 0)) {
        buffer->failed = true;
        return NULL;
    }
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

/* Adds zeros if `bytes` is NULL. */
static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    uint8_t *room = buffer_extend(buffer, size);
    if (room && bytes)
        memcpy(room, bytes, size);
    else if (room)
        memset(room, 0, size);
}

static inline void buffer_cleanup(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

#define fail_buffer(error) fail(error, ENOMEM, "out of memory, or a page or a row is over 1 GiB")
