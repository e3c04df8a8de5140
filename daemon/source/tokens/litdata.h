/* The chunks of tokens that litdata writes, as LitGPT prepares them, with their index.json. */
#pragma once

#include "source/tokens/token_file.h"

/* These block, and errors name the file. */

/* 1 if `path` is a folder of chunks, whose paths it then adds in the index's order. Else 0. */
int litdata_list_folder(struct store *store, const char *path, struct strings *paths,
                        struct error *error);

/* Sets the `chunk` of each of `files` whose path the index beside it lists. */
int litdata_find_chunks(struct store *store, const struct strings *paths, struct token_file *files,
                        struct error *error);

/* Describes a file that has a `chunk`. Its errors do not name the file. */
int litdata_describe(struct token_file *file, struct error *error);

/* As token_file_list_starts(). */
int litdata_list_starts(const struct token_file *file, uint64_t first, uint64_t count,
                        uint64_t *starts, struct error *error);
