#include "source/parquet/thrift.h"

#define MAX_DEPTH 16
#define LONG_LIST 15

enum {
    THRIFT_TRUE = 1,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
};

static uint64_t read_list_head(struct cursor *cursor, unsigned *item_type)
{
    uint64_t head = cursor_number(cursor, 1);
    *item_type = head & 15;
    return head >> 4 == LONG_LIST ? cursor_varint(cursor) : head >> 4;
}

static void skip_value(struct cursor *cursor, unsigned type, unsigned depth);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static void read_members(struct cursor *cursor, struct thrift_struct *found, unsigned depth)
{
    for (uint64_t id = 0, head; !cursor->damaged && (head = cursor_number(cursor, 1));) {
        unsigned type = head & 15;
        id = head >> 4 ? id + (head >> 4) : (uint64_t)cursor_zigzag(cursor);
        if (found && id < THRIFT_MEMBERS) {
            found->types[id] = (uint8_t)type;
            found->starts[id] = cursor->at;
        }
        if (type != THRIFT_TRUE && type != THRIFT_FALSE) /* a member's type is its value */
            skip_value(cursor, type, depth);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static void skip_value(struct cursor *cursor, unsigned type, unsigned depth)
{
    if (type == 0 || type == THRIFT_MAP || type > THRIFT_STRUCT || depth > MAX_DEPTH) {
        cursor->damaged = true; /* Parquet has no maps */
    } else if (type <= THRIFT_BYTE) {
        cursor_take(cursor, 1);
    } else if (type <= THRIFT_I64) {
        cursor_varint(cursor);
    } else if (type <= THRIFT_BINARY) {
        cursor_take(cursor, type == THRIFT_DOUBLE ? sizeof(double) : cursor_varint(cursor));
    } else if (type == THRIFT_STRUCT) {
        read_members(cursor, NULL, depth + 1);
    } else {
        for (uint64_t left = read_list_head(cursor, &type); left > 0 && !cursor->damaged; left--)
            skip_value(cursor, type, depth + 1);
    }
}

struct thrift_struct thrift_read(struct cursor *cursor)
{
    struct thrift_struct found = {0};
    read_members(cursor, &found, 0);
    found.end = cursor->at;
    return cursor->damaged ? (struct thrift_struct){0} : found;
}

/* Empty unless the member has this type. */
static struct cursor member(const struct thrift_struct *parent, unsigned id, unsigned type)
{
    return parent->types[id] == type ? (struct cursor){parent->starts[id], parent->end, false}
                                     : (struct cursor){0};
}

int64_t thrift_number(const struct thrift_struct *parent, unsigned id)
{
    unsigned type = parent->types[id];
    if (type < THRIFT_BYTE || type > THRIFT_I64)
        return type == THRIFT_TRUE;
    struct cursor cursor = member(parent, id, type);
    return type == THRIFT_BYTE ? (int64_t)cursor_number(&cursor, 1) : cursor_zigzag(&cursor);
}

struct cursor thrift_bytes(const struct thrift_struct *parent, unsigned id)
{
    struct cursor cursor = member(parent, id, THRIFT_BINARY);
    return cursor_take(&cursor, cursor_varint(&cursor));
}

struct thrift_struct thrift_child(const struct thrift_struct *parent, unsigned id)
{
    struct cursor cursor = member(parent, id, THRIFT_STRUCT);
    return thrift_read(&cursor);
}

struct thrift_list thrift_list(const struct thrift_struct *parent, unsigned id)
{
    struct cursor cursor = member(parent, id, THRIFT_LIST);
    unsigned type;
    uint64_t count = read_list_head(&cursor, &type);
    return (struct thrift_list){cursor, type == THRIFT_STRUCT ? count : 0};
}

unsigned thrift_choice(const struct thrift_struct *choices)
{
    for (unsigned id = 1; id < THRIFT_MEMBERS; id++) {
        if (thrift_has(choices, id))
            return id;
    }
    return 0;
}
