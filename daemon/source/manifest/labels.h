/* Turns the cells of a table's label column into numbers. */
#pragma once

#include "source/manifest/table.h"

/*
 * Sets the rows' labels and the table's classes. Faulty or ambiguous labels set the column's
 * refusal instead of failing, since the other columns can still be delivered.
 */
int labels_settle(struct manifest_table *table, struct error *error);
