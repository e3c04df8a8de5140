/* Bare tokens have no header, so any file would parse as tokens. This rejects other formats. */
#pragma once

#include "source/tokens/token_file.h"

/* Blocks. `head` is the file's first SOURCE_HEAD_SIZE bytes. Errors do not name the file. */
int flat_describe(struct token_file *file, const uint8_t *head, enum dtype dtype, enum track track,
                  struct error *error);
