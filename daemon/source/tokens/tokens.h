/* A corpus of tokens as a source. Its samples are rows, and its columns are a model's inputs. */
#pragma once

#include "source/source.h"

/* As source_open(), for options that have "tokens". */
int tokens_open(struct source_request request, const struct strings *patterns,
                struct source **opened, struct error *error);
