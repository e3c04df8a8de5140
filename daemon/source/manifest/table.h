/* Manifests, parsed into one table. */
#pragma once

#include "source/manifest/schema.h"
#include "source/manifest/text.h"

/* The manifests of one dataset. */
struct manifest_set {
    struct source_request request; /* its files are the manifests */
    struct source_file *folders;   /* what the paths in each are relative to */
    struct manifest_options options;
};

/* A cell that is not empty, in a column of ROLE_VALUE or ROLE_FILE. */
struct table_cell {
    size_t column;
    char *text;
};

struct table_row {
    char *path;
    /* Without labels, these two hold the only other column, for the fingerprint; or NULL and 0. */
    char *label_text;
    int64_t label;
    size_t line, manifest;
    size_t cells_end, list_end; /* end indices; each range starts at the previous row's end */
};

/* Starts zeroed, except for `set`. */
struct manifest_table {
    const struct manifest_set *set;
    struct manifest_schema schema;
    size_t columns_capacity;
    json_t *places;       /* from the name of a column to its place in the schema */
    struct strings texts; /* owns the strings that other members point to */
    struct table_row *rows;
    size_t rows_capacity;
    struct table_cell *cells;
    size_t cell_count, cells_capacity;

    bool label_is_unnamed, label_is_plural, label_comes_first; /* in any of the manifests */
    int64_t *listed_labels;                                    /* of all the rows' lists */
    struct cells classes;                                      /* sorted; none for integer labels */
    struct strings warnings;
};

/* Reads the manifests, leaving the labels to labels_settle(). Errors name the file. */
int manifest_table_load(struct manifest_table *table, struct error *error);
void manifest_table_cleanup(struct manifest_table *table);

/* Puts the row's file and line before the error's text. */
int manifest_table_blame(const struct manifest_table *table, const struct table_row *row,
                         struct error *error);

/* Stores the error as the column's refusal, unless it already has one. Returns 0 or -ENOMEM. */
int manifest_table_refuse(struct manifest_table *table, size_t column, struct error *error);
