/* Unaligned integers and magic strings in a file's bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* `literal` may hold NULs. */
#define STARTS_WITH(data, size, literal) has_bytes_at(data, size, 0, literal, sizeof(literal) - 1)

/* The last three arguments of has_bytes_at(), also for tables of signatures. */
#define AT(offset, literal) offset, literal, sizeof(literal) - 1

static inline bool has_bytes_at(const uint8_t *data, size_t size, size_t offset, const char *bytes,
                                size_t length)
{
    return size >= offset + length && memcmp(data + offset, bytes, length) == 0;
}

static inline bool is_one_of(uint8_t byte, const char *choices)
{
    return byte && strchr(choices, byte);
}

static inline bool is_all_zero(const uint8_t *data, size_t size)
{
    return size == 0 || (data[0] == 0 && memcmp(data, data + 1, size - 1) == 0);
}

static inline uint32_t load_le16(const uint8_t *bytes)
{
    return bytes[0] | (uint32_t)bytes[1] << 8;
}

static inline uint32_t load_be16(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 8 | bytes[1];
}

static inline uint32_t load_le32(const uint8_t *bytes)
{
    return load_le16(bytes) | load_le16(bytes + 2) << 16;
}

static inline uint32_t load_be32(const uint8_t *bytes)
{
    return load_be16(bytes) << 16 | load_be16(bytes + 2);
}
