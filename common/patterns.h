/* Brace patterns and globs. The daemon and the Python client each give their own view of the files.
 */
#pragma once

#include "common/error.h"
#include "common/list.h"

/* The names in one folder that match a glob. */
struct glob_matches {
    const char *glob;
    struct strings names;
};

/* Keeps a copy of `name` if it matches. 0 or -ENOMEM. */
int glob_matches_offer(struct glob_matches *matches, const char *name);

struct pattern_files {
    /* Of the path's first `length` bytes: 1, 0 or an error. */
    int (*exists)(void *context, const char *path, size_t length, struct error *error);
    /* Offers each name in the folder to `matches`. A path that is no folder has no names. */
    int (*list)(void *context, const char *folder, struct glob_matches *matches,
                struct error *error);
    void *context;
};

/*
 * Appends the paths that an absolute pattern stands for: braces in their own order, as in bash, and
 * each glob's matches sorted. A name that exists as it is written is not a pattern. A path with no
 * glob in it is appended whether or not it exists.
 */
int pattern_expand_in(struct pattern_files files, const char *pattern, struct strings *paths,
                      struct error *error);
