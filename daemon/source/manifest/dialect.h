/* How a manifest is laid out, judged from the first row that names a file and the row above it. */
#pragma once

#include "source/manifest/text.h"

#define MANIFEST_AUDIO_EXTENSIONS ".wav .flac .ogg .opus .mp3"
#define NO_COLUMN SIZE_MAX

struct dialect {
    char separator;
    size_t path_column, label_column, columns;
    size_t first_offset, first_line; /* of the first sample */
    size_t doubtful_line;            /* the last one passed over that no header explains, or 0 */
};

/* `folder` has the root and the directory that paths are relative to. */
int dialect_detect(const struct source_file *folder, const char *text, struct dialect *dialect,
                   struct error *error);

/* A file that a row names, with no size yet. Borrows `path`. */
struct source_file manifest_listed_file(const struct source_file *folder, const char *path);

/* Fails with a negative errno unless it is a regular file. */
int manifest_measure(const struct source_file *folder, const char *path,
                     struct listed_file *listed);
