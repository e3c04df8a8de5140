/* Turns the cells of a table's label column into numbers. */
#pragma once

#include "source/manifest/table.h"

/* Labels as they are written: one for each row, or the items of all the rows' lists. */
struct labels {
    const struct manifest_table *table;
    struct cells texts;
    bool are_items;
    int64_t *numbers;   /* for each text: its integer value, or its index in `names` */
    struct cells names; /* sorted; none if all the texts are integers */
};

/*
 * Sets the rows' labels and the table's classes. Faulty or ambiguous labels set the column's
 * refusal instead of failing, since the other columns can still be delivered.
 */
int labels_settle(struct manifest_table *table, struct error *error);
