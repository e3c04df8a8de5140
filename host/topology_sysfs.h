/* Reads sysfs, where any file may be missing or hold a word in place of a number. */
#pragma once

#include <glob.h>

#include "common/cpuset.h"

/* The start of a file, without trailing space, for the caller to free. NULL if it is unreadable. */
char *sysfs_text(const char *directory, const char *name);

/* Decimal, or hexadecimal after "0x". */
double sysfs_number(const char *directory, const char *name, double fallback);

/* Empty if the file is unreadable. */
struct cpuset sysfs_cpus(const char *directory, const char *name);

/* The paths that match `pattern` beneath `directory`, sorted. For AUTO(sysfs_paths). */
glob_t sysfs_find(const char *directory, const char *pattern);

static inline void sysfs_paths_cleanup(glob_t *paths)
{
    globfree(paths);
}
