/* The chunks of tokens that litdata writes, as LitGPT prepares them, with their index.json. */
#pragma once

#include "source/tokens/token_file.h"

/* These block, and errors name the file. */

/*
 * If `path` is a folder of chunks, adds their paths in index order and returns 1. Else 0 or -errno.
 */
int litdata_list_folder(struct store *store, const char *path, struct strings *paths,
                        struct error *error);

/* Sets `chunk` in each of `files` that the index.json in its folder lists. */
int litdata_find_chunks(struct store *store, const struct strings *paths, struct token_file *files,
                        struct error *error);

/* Describes a file that has a `chunk`. Its errors do not name the file. */
int litdata_describe(struct token_file *file, struct error *error);

/* As token_file_list_starts(). */
int litdata_list_starts(const struct token_file *file, uint64_t first, uint64_t count,
                        uint64_t *starts, struct error *error);
