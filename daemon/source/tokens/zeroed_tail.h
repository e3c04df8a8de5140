/* An interrupted download or preallocating writer leaves a full-size file that ends in zeros. */
#pragma once

#include "source/tokens/token_file.h"

/*
 * Blocks. Fails with -EBADMSG, naming the file, if it starts with other tokens but ends in more
 * zeros than padding explains: over a row's worth, and all of its last document.
 */
int refuse_zeroed_tail(const struct token_file *file, const struct token_options *options,
                       struct error *error);
