/* A Parquet schema, as the tree of Arrow arrays that its columns become: parents first. */
#pragma once

#include "common/error.h"
#include "source/parquet/thrift.h"

#define NODE_MAX_DEPTH 60

enum physical_type {
    PHYSICAL_BOOLEAN,
    PHYSICAL_INT32,
    PHYSICAL_INT64,
    PHYSICAL_INT96,
    PHYSICAL_FLOAT,
    PHYSICAL_DOUBLE,
    PHYSICAL_BYTES,
    PHYSICAL_FIXED_BYTES,
};

/* Numbers from Arrow's Schema.fbs. */
enum node_type {
    NODE_NULL = 1,
    NODE_INT = 2,
    NODE_FLOAT = 3,
    NODE_BINARY = 4,
    NODE_STRING = 5,
    NODE_BOOL = 6,
    NODE_DECIMAL = 7,
    NODE_DATE = 8,
    NODE_TIME = 9,
    NODE_TIMESTAMP = 10,
    NODE_LIST = 12,
    NODE_STRUCT = 13,
    NODE_FIXED_BINARY = 15,
    NODE_FIXED_LIST = 16,
    NODE_MAP = 17,
    NODE_DURATION = 18,
};

/*
 * Each stored value has a repetition level and a definition level. It adds an item to a node's
 * array if the first is at most `repetition` and the second at least `exists`. The item is null if
 * the second is below `defined`.
 */
struct levels {
    unsigned repetition, exists, defined;
};

struct node {
    char *name;
    enum node_type type;
    uint32_t parameters[2]; /* the first members of the type's table in Schema.fbs */
    char *tensor;           /* the metadata of a fixed_shape_tensor, or NULL */
    struct levels levels;
    size_t end; /* of its descendants, which follow it */

    bool is_leaf;
    enum physical_type physical;
    uint32_t stored_width, width; /* of a value in Parquet and in Arrow; 0 if it has none */
};

/* Starts zeroed. */
struct parquet_schema {
    struct node *nodes;
    size_t count, capacity;
    size_t leaves;
    char *features; /* Hugging Face's JSON, or NULL */
};

/* `metadata` is the file's FileMetaData. */
int parquet_schema_parse(const struct thrift_struct *metadata, struct parquet_schema *schema,
                         struct error *error);
void parquet_schema_cleanup(struct parquet_schema *schema);

/* Adds a node without children. Takes its name, even on failure. */
int parquet_schema_add(struct parquet_schema *schema, struct node node, struct error *error);

/* Whether the node's array has an offset for each item. */
static inline bool node_has_offsets(const struct node *node)
{
    return node->type == NODE_BINARY || node->type == NODE_STRING || node->type == NODE_LIST ||
           node->type == NODE_MAP;
}
