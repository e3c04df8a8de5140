/* Brace patterns and globs, expanded beneath a client's root. */
#pragma once

#include "common/list.h"
#include "store/store.h"

/* pattern_expand_in(), among the store's files. */
int pattern_expand(struct store *store, const char *pattern, struct strings *paths,
                   struct error *error);
