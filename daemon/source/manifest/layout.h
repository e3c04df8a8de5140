/* Which columns of one manifest hold the paths and the labels. */
#pragma once

#include "source/manifest/header.h"

#define MAX_MANIFEST_COLUMNS 16384

/* Positions in a row, or NO_COLUMN. */
struct layout {
    size_t path, label;
    size_t numbered; /* the column that the fingerprint covers: the label, or the only other */
    bool path_is_named;
    const char *label_doubt; /* why no label can be delivered, if the user will expect one */
};

/*
 * `header` is empty if there is none. `likely_path` is the column in which a file was seen, or
 * NO_COLUMN. `folder` has the directory that paths are relative to.
 */
int layout_choose(const struct source_file *folder, const struct manifest_options *options,
                  const struct cells *header, const struct cells *first_row, size_t likely_path,
                  struct layout *layout, struct error *error);
