#include "source/parquet/leaf.h"

#define UNIX_EPOCH_JULIAN_DAY 2440588
#define NS_PER_DAY (86400 * NS_PER_S)
#define MAX_ITEMS (UINT64_C(1) << 30) /* in a batch, as offsets have 32 bits */

static void add_bit(struct buffer *bits, uint64_t position, bool bit)
{
    if (position % 8 == 0)
        buffer_add(bits, NULL, 1);
    if (!bits->failed)
        bits->bytes[position / 8] |= (uint8_t)(bit << position % 8);
}

void array_add_offset(const struct node *nodes, struct ipc_array *arrays, size_t number)
{
    if (!node_has_offsets(&nodes[number]))
        return;
    uint64_t offset =
        nodes[number].is_leaf ? arrays[number].values.size : arrays[number + 1].length;
    buffer_add(&arrays[number].offsets, &(uint32_t){(uint32_t)offset}, sizeof(uint32_t));
}

static void start_item(const struct leaf *leaf, size_t number, bool is_valid)
{
    struct ipc_array *array = &leaf->arrays[number];
    add_bit(&array->validity, array->length++, is_valid);
    array->nulls += !is_valid;
    array_add_offset(leaf->nodes, leaf->arrays, number);
}

/* INT96 is the nanoseconds of a day, and then its Julian number. */
static uint64_t timestamp_of(struct cursor bytes)
{
    uint64_t nanoseconds = cursor_number(&bytes, 8);
    return (cursor_number(&bytes, 4) - UNIX_EPOCH_JULIAN_DAY) * NS_PER_DAY + nanoseconds;
}

/* `bytes` is empty for a null. A narrow integer is the first bytes of the one that is stored. */
static void add_value(const struct leaf *leaf, size_t number, struct cursor bytes)
{
    const struct node *node = &leaf->nodes[number];
    struct ipc_array *array = &leaf->arrays[number];
    if (node->type == NODE_BOOL)
        add_bit(&array->values, array->length - 1, bytes.at && *bytes.at);
    else if (node->physical == PHYSICAL_INT96 && node->width && bytes.at)
        buffer_add(&array->values, &(uint64_t){timestamp_of(bytes)}, sizeof(uint64_t));
    else if (node->width == 4) /* a constant size is copied inline */
        buffer_add(&array->values, bytes.at, 4);
    else if (node->width == 8)
        buffer_add(&array->values, bytes.at, 8);
    else
        buffer_add(&array->values, bytes.at,
                   node_has_offsets(node) ? cursor_left(&bytes) : node->width);
}

static int check_room(const struct leaf *leaf, struct error *error)
{
    const struct ipc_array *array = &leaf->arrays[leaf->self];
    return array->values.failed || array->offsets.failed || array->length > MAX_ITEMS
               ? fail_buffer(error)
               : 0;
}

/* In Arrow, a fixed-size list has its items even if it is null. Its child is the leaf. */
static int add_null_items(const struct leaf *leaf, uint32_t count, struct error *error)
{
    for (uint32_t i = 0; i < count; i++) {
        start_item(leaf, leaf->self, false);
        add_value(leaf, leaf->self, (struct cursor){0});
        if (check_room(leaf, error) < 0)
            return error->code;
    }
    return 0;
}

static int add_entry(struct leaf *leaf, struct error *error)
{
    struct pages *pages = &leaf->pages;
    for (size_t i = leaf->first; i <= leaf->self; i++) {
        const struct node *node = &leaf->nodes[i];
        if (pages->definition < node->levels.exists)
            return 0;
        if (pages->repetition > node->levels.repetition)
            continue;
        bool is_valid = pages->definition >= node->levels.defined;
        start_item(leaf, i, is_valid);
        if (!is_valid && node->type == NODE_FIXED_LIST)
            return add_null_items(leaf, node->parameters[0], error);
    }
    struct stored_value value = {0};
    if (pages->definition == pages->values.leaf->levels.defined &&
        values_next(&pages->values, &value, error) < 0)
        return error->code;
    if (leaf->places)
        start_item(leaf, leaf->places, true);
    add_value(leaf, value.is_place ? leaf->places : leaf->self, value.bytes);
    return check_room(leaf, error);
}

static bool has_whole_lists(const struct leaf *leaf)
{
    if (leaf->first == leaf->self || leaf->nodes[leaf->self - 1].type != NODE_FIXED_LIST)
        return true;
    const struct ipc_array *items = &leaf->arrays[leaf->self];
    return items->length == items[-1].length * leaf->nodes[leaf->self - 1].parameters[0];
}

int leaf_read_row(struct leaf *leaf, struct error *error)
{
    struct pages *pages = &leaf->pages;
    if (pages->has_ended || pages->repetition != 0)
        return fail(error, EBADMSG, "its values do not match the rows of its row group");
    do {
        if (add_entry(leaf, error) < 0 || pages_advance(pages, error) < 0)
            return error->code;
    } while (!pages->has_ended && pages->repetition != 0);
    return has_whole_lists(leaf) ? 0 : fail(error, EBADMSG, "a fixed-size list has another length");
}
