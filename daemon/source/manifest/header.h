/* Recognises column names, ignoring case, spaces, '_' and '-'. */
#pragma once

#include "source/manifest/schema.h"
#include "source/manifest/text.h"

#define NO_COLUMN SIZE_MAX

/* Such as "label", "Class ID" or "target". */
bool is_label_name(const char *name);

/* Such as "labels": a cell in this column may hold several labels. */
bool is_plural_label_name(const char *name);

/* Such as "path", "image", "mask_path" or "photo_file_name". */
bool is_path_name(const char *name);

/* The length of "mask" in Hugging Face's "mask_file_name", or 0 for a name of another form. */
size_t file_name_stem_length(const char *name);

/* The column that the options or the header name as the samples' paths, or NO_COLUMN. */
size_t header_find_path(const struct cells *header, const struct manifest_options *options);

/* The column that the options or the header name as the labels, or NO_COLUMN. */
size_t header_find_label(const struct cells *header, size_t path_column,
                         const struct manifest_options *options);

/* Whether a row's names show it to be a header. The rows below have paths in `path_column`. */
bool is_known_header(const struct cells *row, size_t path_column,
                     const struct manifest_options *options);
