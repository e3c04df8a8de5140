/* Builds Arrow arrays from the levels and values of one leaf of the schema. Calls block. */
#pragma once

#include "source/parquet/pages.h"

struct leaf {
    const struct node *nodes;
    struct ipc_array *arrays; /* one for each node */
    size_t column;            /* the node at the top */

    /* The nodes whose arrays it fills: the ancestors whose first leaf it is, and then itself. */
    size_t first, self;
    size_t places; /* the node that holds the places of its large values, or 0 */
    struct pages pages;
};

/* Adds one row to the arrays. */
int leaf_read_row(struct leaf *leaf, struct error *error);

/* Adds the offset that ends the last item of node `number`, if it has offsets. */
void array_add_offset(const struct node *nodes, struct ipc_array *arrays, size_t number);
