/* Brace patterns and globs, expanded beneath a client's root. */
#pragma once

#include "common/list.h"
#include "storage/store.h"

/*
 * Appends the paths that an absolute pattern stands for: braces in their own order, as in bash, and
 * each glob's matches sorted. A name that exists as it is written is not a pattern.
 */
int pattern_expand(struct store *store, const char *pattern, struct strings *paths,
                   struct error *error);
