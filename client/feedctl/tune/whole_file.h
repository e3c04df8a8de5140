/* Files that are read whole, and replaced whole or not at all. */
#pragma once

#include <stddef.h>

#include "common/draft.h"

/* `*text` is the caller's to free, and has a NUL after its `*size` bytes. */
int whole_file_read(const char *path, char **text, size_t *size, struct error *error);

/* Writes a new file beside `path`. The caller cleans `draft` up. */
int whole_file_draft(const char *path, const char *text, size_t size, struct draft *draft,
                     struct error *error);

/* Like draft_publish(), and also syncs the folder so that the name survives a power cut. */
int whole_file_publish(struct draft *draft, struct error *error);

/* whole_file_draft(), then whole_file_publish(). */
int whole_file_write(const char *path, const char *text, size_t size, struct error *error);

/* Checks that `path` can be written, before a long measurement depends on it. */
int whole_file_check_writable(const char *path, struct error *error);
