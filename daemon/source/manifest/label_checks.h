/* Detects labels that are faulty or ambiguous. */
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

/* Fails with a message that names the line, the value and what to pass. */
int labels_check(const struct labels *labels, struct error *error);
