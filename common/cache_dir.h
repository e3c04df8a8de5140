/* Where a user's daemon keeps its cache. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Writes the default cache folder to `path`. False if the environment names none. */
static inline bool default_cache_dir(char path[PATH_MAX])
{
    static const char *const places[][2] = {
        {"FEEDD_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/feedd"}, {"HOME", "/.cache/feedd"}};
    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++) {
        const char *base = getenv(places[i][0]);
        if (base && *base == '/')
            return snprintf(path, PATH_MAX, "%s%s", base, places[i][1]) < PATH_MAX;
    }
    return false;
}
