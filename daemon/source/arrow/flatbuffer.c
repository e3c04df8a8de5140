#include "source/arrow/flatbuffer.h"

#include <string.h>

static bool holds(struct flatbuffer *buffer, uint64_t at, uint64_t size)
{
    bool inside = at <= buffer->size && size <= buffer->size - at;
    buffer->damaged |= !inside;
    return inside;
}

static uint64_t load(struct flatbuffer *buffer, uint64_t at, size_t size)
{
    uint64_t number = 0;
    if (holds(buffer, at, size))
        memcpy(&number, buffer->bytes + at, size);
    return number;
}

static uint64_t follow(struct flatbuffer *buffer, uint64_t at)
{
    uint64_t distance = load(buffer, at, 4);
    buffer->damaged |= distance == 0;
    return distance ? at + distance : 0;
}

static uint64_t find_member(struct flat_table table, unsigned slot)
{
    if (!table.at)
        return 0;
    uint64_t vtable = table.at - (uint64_t)(int32_t)load(table.buffer, table.at, 4);
    uint64_t entry = 4 + 2 * (uint64_t)slot;
    if (entry + 2 > load(table.buffer, vtable, 2))
        return 0;
    uint64_t distance = load(table.buffer, vtable + entry, 2);
    return distance ? table.at + distance : 0;
}

struct flat_table flat_root(struct flatbuffer *buffer)
{
    return (struct flat_table){buffer, follow(buffer, 0)};
}

uint64_t flat_number(struct flat_table table, unsigned slot, size_t size)
{
    uint64_t at = find_member(table, slot);
    return at ? load(table.buffer, at, size) : 0;
}

struct flat_table flat_table(struct flat_table table, unsigned slot)
{
    uint64_t at = find_member(table, slot);
    return (struct flat_table){table.buffer, at ? follow(table.buffer, at) : 0};
}

struct flat_vector flat_vector(struct flat_table table, unsigned slot, size_t item_size)
{
    uint64_t at = flat_table(table, slot).at, count = at ? load(table.buffer, at, 4) : 0;
    if (!at || !holds(table.buffer, at + 4, count * item_size))
        return (struct flat_vector){.buffer = table.buffer};
    return (struct flat_vector){table.buffer, at + 4, count, item_size};
}

const char *flat_string(struct flat_table table, unsigned slot)
{
    struct flat_vector text = flat_vector(table, slot, 1);
    if (!text.at)
        return "";
    table.buffer->damaged |= load(table.buffer, text.at + text.count, 1) != '\0';
    return table.buffer->damaged ? "" : (const char *)table.buffer->bytes + text.at;
}

static bool has_item(struct flat_vector vector, uint64_t item)
{
    vector.buffer->damaged |= item >= vector.count;
    return item < vector.count;
}

struct flat_table flat_item_table(struct flat_vector vector, uint64_t item)
{
    uint64_t at = vector.at + item * vector.item_size;
    return (struct flat_table){vector.buffer,
                               has_item(vector, item) ? follow(vector.buffer, at) : 0};
}

uint64_t flat_item_word(struct flat_vector vector, uint64_t item, size_t word)
{
    uint64_t at = vector.at + item * vector.item_size + word * 8;
    return has_item(vector, item) ? load(vector.buffer, at, 8) : 0;
}

const char *flat_look_up(struct flat_table table, unsigned slot, const char *key)
{
    struct flat_vector pairs = flat_vector(table, slot, FLAT_TABLE_ITEM);
    for (uint64_t i = 0; i < pairs.count; i++) {
        struct flat_table pair = flat_item_table(pairs, i);
        if (strcmp(flat_string(pair, 0), key) == 0)
            return flat_string(pair, 1);
    }
    return NULL;
}
