/* Files that are read whole, and replaced whole or not at all. */
#pragma once

#include <stddef.h>

#include "common/draft.h"

/* `*text` is the caller's to free, and has a NUL after its `*size` bytes. */
int whole_file_read(const char *path, char **text, size_t *size, struct error *error);

/* Writes a new file beside `path`. The caller cleans `draft` up. */
int whole_file_draft(const char *path, const char *text, size_t size, struct draft *draft,
                     struct error *error);

/* draft_publish(), and the new name survives a power cut. */
int whole_file_publish(struct draft *draft, struct error *error);

/* Both of those. */
int whole_file_write(const char *path, const char *text, size_t size, struct error *error);

/* So that a long measurement does not end with nowhere to put its result. */
int whole_file_check_writable(const char *path, struct error *error);
