/* The index of one or more manifests: the samples, and after them a record for each class name. */
#pragma once

#include "source/manifest/table.h"
#include "source/source.h"

struct manifest_entry {
    const char *path; /* as listed, with the suffix appended */
    struct listed_file listed;
    uint64_t line;
    size_t manifest;
    int64_t label;
    const uint8_t *cells, *end; /* for manifest_entry_cell() */
};

struct manifest_cell {
    const char *text;
    /* For index_take_file() in a column of files, and index_take_number() in a list of labels. */
    const uint8_t *numbers;
    size_t number_count;
};

/* Opens the index, and rebuilds it if a check finds that a listed file has gone or changed. */
int manifest_index_open(const struct manifest_set *set, struct strings *warnings,
                        struct index **opened, struct error *error);

/* The caller frees the schema's columns, even on failure. Their strings lie in the index. */
int manifest_index_schema(const struct index *index, struct manifest_schema *schema,
                          struct error *error);

struct manifest_entry manifest_entry(const struct index *index, uint64_t id);

/* False if the cell is not stored: it is empty, or is a label that `entry->label` reproduces. */
bool manifest_entry_cell(const struct manifest_entry *entry, size_t column,
                         struct manifest_cell *cell);
