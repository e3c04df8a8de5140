/* Manifests, parsed: a path and a label for each sample. */
#pragma once

#include "source/manifest/dialect.h"

struct manifest_row {
    char *path;
    const char *label_text;
    int64_t label;
    size_t line, manifest;
};

/* Starts zeroed. */
struct manifest_table {
    struct strings texts; /* that rows and classes point into */
    struct manifest_row *rows;
    size_t count, capacity;
    const char **classes; /* sorted; none if labels are integers */
    size_t class_count;
    bool has_labels, is_audio;
    struct strings warnings;
};

/* `folders[i]` is what the paths of `files[i]` are relative to. Errors name the file. */
int manifest_table_load(struct manifest_table *table, const struct source_file *files,
                        const struct source_file *folders, size_t count, struct error *error);
void manifest_table_cleanup(struct manifest_table *table);

/* False for control characters, and for bytes that are not UTF-8. */
bool manifest_is_plain_text(const char *text);
