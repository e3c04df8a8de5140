/*
 * Reads Thrift's compact protocol, in which Parquet keeps its metadata. A member that is absent or
 * of another type reads as 0 or as empty.
 */
#pragma once

#include "source/parquet/bytes.h"

#define THRIFT_MEMBERS 20 /* members with higher ids are skipped */

struct thrift_struct {
    uint8_t types[THRIFT_MEMBERS]; /* 0 if absent */
    const uint8_t *starts[THRIFT_MEMBERS];
    const uint8_t *end;
};

struct thrift_list {
    struct cursor items;
    uint64_t count;
};

/* Checks the struct and all that it holds, and moves the cursor past it. Empty if damaged. */
struct thrift_struct thrift_read(struct cursor *cursor);

static inline bool thrift_has(const struct thrift_struct *parent, unsigned id)
{
    return parent->types[id] != 0;
}

/* An integer, an enum or a bool. */
int64_t thrift_number(const struct thrift_struct *parent, unsigned id);
struct cursor thrift_bytes(const struct thrift_struct *parent, unsigned id);
struct thrift_struct thrift_child(const struct thrift_struct *parent, unsigned id);

/* A list of structs. Pass its `items` to thrift_read(). */
struct thrift_list thrift_list(const struct thrift_struct *parent, unsigned id);

/* The id of the member that a union has, or 0. */
unsigned thrift_choice(const struct thrift_struct *choices);
