/* What each column of an Arrow schema can be delivered as. */
#pragma once

#include "source/arrow/schema.h"
#include "source/source.h"

/* Starts zeroed, and borrows the schema's names. */
struct arrow_columns {
    struct column *items;
    size_t *fields; /* of each, in the schema */
    size_t count;
    struct strings refusals;
};

/* If `shown` is an array of names, the other columns are hidden. */
int arrow_columns_list(const struct arrow_schema *schema, const json_t *shown,
                       struct arrow_columns *columns, struct error *error);
void arrow_columns_cleanup(struct arrow_columns *columns);

/* The position of the first column with that name, or `count`. */
size_t arrow_columns_find(const struct arrow_columns *columns, const char *name);

/*
 * Gives the class names of one ClassLabel column, and marks it. It prefers one that the `fields`
 * read, then one that is not hidden, then "label", then the first.
 */
int arrow_columns_classes(const struct arrow_schema *schema, struct arrow_columns *columns,
                          const json_t *fields, struct strings *classes, struct error *error);

/* Audio as `datasets` decodes it, saved as a plain struct: the positions of two of its children. */
struct audio_struct {
    size_t array, rate;
};

/* False if the field is no such struct. */
bool arrow_audio_struct(const struct arrow_schema *schema, size_t field,
                        struct audio_struct *audio);
