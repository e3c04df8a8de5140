/* Detects the format of a token file, and reads the file by that format. */
#pragma once

#include "source/tokens/token_file.h"

/* Returns 1 if the file is MDS or Arrow rather than a token file, 0 if not, or a negative errno. */
int token_file_has_columns(const struct source_file *file, const uint8_t *head,
                           struct error *error);

/* Blocks. `token_file` starts zeroed but for its `chunk`, and borrows the name of `given`. Errors
 * name the file. */
int token_file_open(const struct source_file *given, const struct token_options *options,
                    enum track track, struct token_file *token_file, struct error *error);
void token_file_cleanup(struct token_file *token_file);

/* Like corpus_kind.list_starts, within one file, and only for documents that exist. */
int token_file_list_starts(const struct token_file *token_file, uint64_t first, uint64_t count,
                           uint64_t *starts, struct error *error);
