/* What each column of an Arrow schema can be delivered as. */
#pragma once

#include "source/arrow/schema.h"
#include "source/source.h"

/* Starts zeroed, and borrows the schema's names. */
struct arrow_columns {
    struct column *items;
    size_t *fields; /* each column's index in the schema */
    size_t count;
    struct strings refusals;
    bool may_name_files; /* a cell may hold a file's path in place of its bytes */
};

/* If `shown` is an array of names, the other columns are hidden. */
int arrow_columns_list(const struct arrow_schema *schema, const json_t *shown,
                       struct arrow_columns *columns, struct error *error);
void arrow_columns_cleanup(struct arrow_columns *columns);

/*
 * Lists only the columns in `chosen`, an object from each one's new name to its position in the
 * file. Renames them in the schema. Otherwise like arrow_columns_list().
 */
int arrow_columns_choose(struct arrow_schema *schema, json_t *chosen, const json_t *shown,
                         struct arrow_columns *columns, struct error *error);

/* The position of the first column with that name, or `count`. */
size_t arrow_columns_find(const struct arrow_columns *columns, const char *name);

/*
 * Chooses one ClassLabel column, sets its `has_classes`, and adds its names to `classes`. Prefers a
 * column that `fields` read, then one that is not hidden, then "label", then the first.
 */
int arrow_columns_classes(const struct arrow_schema *schema, struct arrow_columns *columns,
                          const json_t *fields, struct strings *classes, struct error *error);

/* A number, or lists of them that a value can hold. Only the innermost list may be a tensor. */
bool arrow_is_numeric(const struct arrow_field *field);

/* A struct of "bytes" and "path", as `datasets` stores an image or audio. */
bool arrow_is_embedded_file(const struct arrow_schema *schema, size_t field);

/* Decoded audio that `datasets` saved as a plain struct: the schema indices of two children. */
struct audio_struct {
    size_t array, rate;
};

/* Fills `audio`, or returns false if the field is not such a struct. */
bool arrow_audio_struct(const struct arrow_schema *schema, size_t field,
                        struct audio_struct *audio);
