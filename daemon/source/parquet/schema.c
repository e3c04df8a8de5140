#include "source/parquet/schema.h"

#include "common/cleanup.h"

#define MAX_NODES 32768

/* Ids and numbers from parquet.thrift. */
enum {
    FILE_SCHEMA = 2
};
enum {
    ELEMENT_TYPE = 1,
    ELEMENT_WIDTH = 2,
    ELEMENT_REPETITION = 3,
    ELEMENT_NAME = 4,
    ELEMENT_CHILDREN = 5,
    ELEMENT_CONVERTED = 6,
    ELEMENT_LOGICAL = 10,
};
enum {
    REQUIRED,
    OPTIONAL,
    REPEATED
};
enum {
    LOGICAL_STRING = 1,
    LOGICAL_MAP = 2,
    LOGICAL_LIST = 3,
    LOGICAL_ENUM = 4,
    LOGICAL_DECIMAL = 5,
    LOGICAL_DATE = 6,
    LOGICAL_TIME = 7,
    LOGICAL_TIMESTAMP = 8,
    LOGICAL_INT = 10,
    LOGICAL_NULL = 11,
    LOGICAL_JSON = 12,
    LOGICAL_FLOAT16 = 15,
};
enum {
    INT_BITS = 1,
    INT_IS_SIGNED
};
enum {
    TIME_UNIT = 2
};
enum {
    MILLISECONDS = 1,
    MICROSECONDS,
    NANOSECONDS
}; /* the same in Arrow */

/* What an element's values mean. */
struct meaning {
    unsigned logical;
    uint32_t bits, is_signed, unit;
};

/* Older writers give only a converted type, which is the index here. */
static const struct meaning converted_types[] = {
    {.logical = LOGICAL_STRING},
    {.logical = LOGICAL_MAP},
    {.logical = LOGICAL_MAP},
    {.logical = LOGICAL_LIST},
    {.logical = LOGICAL_ENUM},
    {.logical = LOGICAL_DECIMAL},
    {.logical = LOGICAL_DATE},
    {LOGICAL_TIME, .unit = MILLISECONDS},
    {LOGICAL_TIME, .unit = MICROSECONDS},
    {LOGICAL_TIMESTAMP, .unit = MILLISECONDS},
    {LOGICAL_TIMESTAMP, .unit = MICROSECONDS},
    {LOGICAL_INT, .bits = 8},
    {LOGICAL_INT, .bits = 16},
    {LOGICAL_INT, .bits = 32},
    {LOGICAL_INT, .bits = 64},
    {LOGICAL_INT, 8, .is_signed = true},
    {LOGICAL_INT, 16, .is_signed = true},
    {LOGICAL_INT, 32, .is_signed = true},
    {LOGICAL_INT, 64, .is_signed = true},
    {.logical = LOGICAL_JSON},
};

static struct meaning meaning_of(const struct thrift_struct *element)
{
    struct thrift_struct choices = thrift_child(element, ELEMENT_LOGICAL);
    unsigned logical = thrift_choice(&choices);
    uint64_t converted = (uint64_t)thrift_number(element, ELEMENT_CONVERTED);
    if (!logical && thrift_has(element, ELEMENT_CONVERTED) &&
        converted < ARRAY_SIZE(converted_types))
        return converted_types[converted];
    struct thrift_struct details = thrift_child(&choices, logical);
    struct thrift_struct units = thrift_child(&details, TIME_UNIT);
    return (struct meaning){logical, (uint32_t)thrift_number(&details, INT_BITS),
                            thrift_number(&details, INT_IS_SIGNED) != 0, thrift_choice(&units)};
}

static void set_type(struct node *node, enum node_type type, uint32_t first, uint32_t second)
{
    node->type = type;
    node->parameters[0] = first;
    node->parameters[1] = second;
}

static void set_integer_type(struct node *node, struct meaning meaning)
{
    uint32_t bits = 8 * node->width;
    if (meaning.logical == LOGICAL_INT && (meaning.bits == 8 || meaning.bits == 16))
        node->width = meaning.bits / 8;
    if (meaning.logical == LOGICAL_DATE && bits == 32)
        set_type(node, NODE_DATE, 0, 0);
    else if (meaning.logical == LOGICAL_TIME)
        set_type(node, NODE_TIME, meaning.unit, bits);
    else if (meaning.logical == LOGICAL_TIMESTAMP && bits == 64)
        set_type(node, NODE_TIMESTAMP, meaning.unit, 0);
    else
        set_type(node, NODE_INT, 8 * node->width,
                 meaning.logical != LOGICAL_INT || meaning.is_signed);
}

/* As in pyarrow, a value whose logical type is unknown counts as what is stored. */
static void set_leaf_type(struct node *node, struct meaning meaning)
{
    node->width = node->stored_width;
    if (meaning.logical == LOGICAL_NULL || meaning.logical == LOGICAL_DECIMAL) {
        node->type = meaning.logical == LOGICAL_NULL ? NODE_NULL : NODE_DECIMAL;
        node->width = 0; /* no field takes decimals, so their values are left out */
        return;
    }
    switch (node->physical) {
    case PHYSICAL_BOOLEAN:
        node->type = NODE_BOOL;
        break;
    case PHYSICAL_INT32:
    case PHYSICAL_INT64:
        set_integer_type(node, meaning);
        break;
    case PHYSICAL_INT96:
        set_type(node, NODE_TIMESTAMP, NANOSECONDS, 0);
        node->width = sizeof(int64_t);
        break;
    case PHYSICAL_FLOAT:
    case PHYSICAL_DOUBLE:
        set_type(node, NODE_FLOAT, node->width / 4, 0);
        break;
    case PHYSICAL_BYTES:
        node->type = meaning.logical == LOGICAL_STRING || meaning.logical == LOGICAL_ENUM ||
                             meaning.logical == LOGICAL_JSON
                         ? NODE_STRING
                         : NODE_BINARY;
        break;
    case PHYSICAL_FIXED_BYTES:
        if (meaning.logical == LOGICAL_FLOAT16 && node->width == 2)
            set_type(node, NODE_FLOAT, 0, 0);
        else
            set_type(node, NODE_FIXED_BINARY, node->width, 0);
        break;
    }
}

static int fail_damaged(struct error *error)
{
    return fail(error, EBADMSG, "its schema is damaged");
}

static int describe_leaf(const struct thrift_struct *element, struct node *node,
                         struct error *error)
{
    static const uint32_t widths[] = {1, 4, 8, 12, 4, 8, 0};
    uint64_t physical = (uint64_t)thrift_number(element, ELEMENT_TYPE);
    int64_t width = thrift_number(element, ELEMENT_WIDTH);
    if (physical > PHYSICAL_FIXED_BYTES ||
        (physical == PHYSICAL_FIXED_BYTES && (width <= 0 || width > INT32_MAX)))
        return fail_damaged(error);
    node->is_leaf = true;
    node->physical = (enum physical_type)physical;
    node->stored_width = physical == PHYSICAL_FIXED_BYTES ? (uint32_t)width : widths[physical];
    set_leaf_type(node, meaning_of(element));
    return 0;
}

int parquet_schema_add(struct parquet_schema *schema, struct node node, struct error *error)
{
    if (!node.name ||
        array_reserve(&schema->nodes, &schema->capacity, schema->count + 1, sizeof(node)) < 0) {
        free(node.name);
        return fail_no_memory(error);
    }
    node.end = schema->count + 1;
    schema->nodes[schema->count++] = node;
    schema->leaves += node.is_leaf;
    return 0;
}

struct parser {
    struct thrift_list elements; /* depth first */
    struct parquet_schema *schema;
    unsigned depth;
};

static int next_element(struct parser *parser, struct thrift_struct *element, struct error *error)
{
    if (parser->elements.count == 0)
        return fail_damaged(error);
    parser->elements.count--;
    *element = thrift_read(&parser->elements.items);
    return 0;
}

static struct levels item_levels(struct levels list)
{
    return (struct levels){list.repetition + 1, list.defined + 1, list.defined + 1};
}

/* A list's repeated child usually wraps the item. In older files it is the item itself. */
static bool wraps_item(const struct parser *parser, const struct thrift_struct *repeated,
                       const char *list_name)
{
    struct cursor name = thrift_bytes(repeated, ELEMENT_NAME), next = parser->elements.items;
    struct thrift_struct child = thrift_read(&next);
    bool is_tuple = cursor_equals(name, "array");
    if (*list_name && cursor_equals(cursor_take(&name, strlen(list_name)), list_name))
        is_tuple |= cursor_equals(name, "_tuple");
    return thrift_number(repeated, ELEMENT_CHILDREN) == 1 && !is_tuple &&
           thrift_number(&child, ELEMENT_REPETITION) != REPEATED;
}

static int add_next(struct parser *parser, struct levels parent, struct error *error);
static int add_node(struct parser *parser, const struct thrift_struct *element,
                    struct levels levels, bool is_repeated, struct error *error);

/* Adds the item of a group that is marked as a list or a map. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by NODE_MAX_DEPTH
static int add_item(struct parser *parser, struct node list, struct error *error)
{
    struct thrift_struct repeated = {0};
    if (next_element(parser, &repeated, error) < 0)
        return error->code;
    if (thrift_number(&repeated, ELEMENT_REPETITION) != REPEATED)
        return fail_damaged(error);
    if (list.type == NODE_MAP) /* older writers mark the entries as a map too */
        repeated.types[ELEMENT_CONVERTED] = repeated.types[ELEMENT_LOGICAL] = 0;
    else if (wraps_item(parser, &repeated, list.name))
        return add_next(parser, item_levels(list.levels), error);
    return add_node(parser, &repeated, item_levels(list.levels), false, error);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by NODE_MAX_DEPTH
static int add_node(struct parser *parser, const struct thrift_struct *element,
                    struct levels levels, bool is_repeated, struct error *error)
{
    struct parquet_schema *schema = parser->schema;
    if (parser->depth >= NODE_MAX_DEPTH || schema->count >= MAX_NODES)
        return fail(error, EINVAL, "its schema has over %d fields or %d levels", MAX_NODES,
                    NODE_MAX_DEPTH);
    int64_t children = thrift_number(element, ELEMENT_CHILDREN);
    unsigned logical = meaning_of(element).logical;
    struct node node = {.type = NODE_STRUCT, .levels = levels};
    if (is_repeated || (children == 1 && logical == LOGICAL_LIST))
        node.type = NODE_LIST;
    else if (children == 1 && logical == LOGICAL_MAP)
        node.type = NODE_MAP;
    else if (children <= 0 && !thrift_has(element, ELEMENT_TYPE))
        return fail_damaged(error);
    else if (children <= 0 && describe_leaf(element, &node, error) < 0)
        return error->code;
    node.name = cursor_text(thrift_bytes(element, ELEMENT_NAME));
    size_t self = schema->count;
    if (parquet_schema_add(schema, node, error) < 0)
        return error->code;

    int result = 0;
    parser->depth++;
    if (is_repeated)
        result = add_node(parser, element, item_levels(levels), false, error);
    else if (node.type == NODE_LIST || node.type == NODE_MAP)
        result = add_item(parser, node, error);
    for (int64_t i = 0; node.type == NODE_STRUCT && result == 0 && i < children; i++)
        result = add_next(parser, levels, error);
    parser->depth--;
    schema->nodes[self].end = schema->count;
    return result;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by NODE_MAX_DEPTH
static int add_next(struct parser *parser, struct levels parent, struct error *error)
{
    struct thrift_struct element = {0};
    if (next_element(parser, &element, error) < 0)
        return error->code;
    int64_t repetition = thrift_number(&element, ELEMENT_REPETITION);
    parent.defined += repetition == OPTIONAL;
    return add_node(parser, &element, parent, repetition == REPEATED, error);
}

int parquet_schema_parse(const struct thrift_struct *metadata, struct parquet_schema *schema,
                         struct error *error)
{
    struct parser parser = {thrift_list(metadata, FILE_SCHEMA), schema, 0};
    struct thrift_struct root = {0};
    if (next_element(&parser, &root, error) < 0)
        return error->code;
    for (int64_t left = thrift_number(&root, ELEMENT_CHILDREN); left > 0; left--) {
        if (add_next(&parser, (struct levels){0}, error) < 0)
            return error->code;
    }
    if (parser.elements.count)
        return fail_damaged(error);
    if (schema->count == 0)
        return fail(error, EINVAL, "it has no columns");
    return 0;
}

void parquet_schema_cleanup(struct parquet_schema *schema)
{
    for (size_t i = 0; i < schema->count; i++) {
        free(schema->nodes[i].name);
        free(schema->nodes[i].tensor);
    }
    free(schema->nodes);
    free(schema->features);
}
