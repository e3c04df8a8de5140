/* Megatron's pair of files: bare tokens in NAME.bin, and their dtype and documents in NAME.idx. */
#pragma once

#include "source/tokens/token_file.h"

/* Checks the first 9 bytes of `head`. */
bool megatron_has_magic(const uint8_t *head);

/*
 * If `file` is either file of a pair, completes it and returns 1. Otherwise returns 0 or a negative
 * errno. Checks only the ends of the index, so it is quick at any size. With `may_be_flat`, a .bin
 * beside another kind of .idx returns 0. Errors name the file.
 */
int megatron_open(struct token_file *file, bool may_be_flat, struct error *error);

/* As token_file_list_starts(). Checks every entry that it passes. */
int megatron_list_starts(const struct token_file *file, uint64_t first, uint64_t count,
                         uint64_t *starts, struct error *error);
