/*
 * Reads FlatBuffers that may be damaged. Anything out of bounds reads as absent and sets `damaged`,
 * so a caller can read everything and check once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Arrow values are used as they are");

struct flatbuffer {
    const uint8_t *bytes;
    size_t size;
    bool damaged;
};

struct flat_table {
    struct flatbuffer *buffer;
    uint64_t at; /* 0 if absent; its members then read as absent too */
};

struct flat_vector {
    struct flatbuffer *buffer;
    uint64_t at, count, item_size;
};

#define FLAT_TABLE_ITEM 4

struct flat_table flat_root(struct flatbuffer *buffer);

/* A slot is a member's position in its definition, where a union takes two. Numbers default to 0.
 */
uint64_t flat_number(struct flat_table table, unsigned slot, size_t size);
struct flat_table flat_table(struct flat_table table, unsigned slot);
struct flat_vector flat_vector(struct flat_table table, unsigned slot, size_t item_size);
const char *flat_string(struct flat_table table, unsigned slot); /* "" if absent */

struct flat_table flat_item_table(struct flat_vector vector, uint64_t item);

/* One of the 64-bit words of a struct. */
uint64_t flat_item_word(struct flat_vector vector, uint64_t item, size_t word);

/* Looks up `key` in a vector of key-value tables. Returns the value, or NULL. */
const char *flat_look_up(struct flat_table table, unsigned slot, const char *key);
