/* Detects a delimited manifest's layout from its rows up to the first that names a file. */
#pragma once

#include "source/manifest/header.h"

struct text_place {
    size_t offset;
    size_t line; /* from 1 */
};

struct dialect {
    char separator;
    size_t columns, path_column; /* of the first row that names a file */
    struct text_place header;    /* its line is 0 if there is none */
    struct text_place first;     /* of the first sample */
    bool header_is_unknown;      /* the header has no known name, but cannot be a sample */
};

/* `folder` has the directory that paths are relative to. */
int dialect_detect(const struct source_file *folder, const struct manifest_options *options,
                   const char *text, struct dialect *dialect, struct error *error);

/* Returns 1 and sets `*column` if a cell names a file, else 0 or -errno. Prefers existing files. */
int dialect_find_path(const struct source_file *folder, const char *suffix, const struct cells *row,
                      size_t *column, struct error *error);
