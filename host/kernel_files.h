/* Reads procfs, sysfs and cgroups, where a file or a line may be missing, or a number be a word. */
#pragma once

#include <glob.h>
#include <stdint.h>
#include <stdio.h>

#include "common/cpuset.h"

/* NULL if the file cannot be read. */
FILE *procfs_open(const char *directory, const char *name);

struct procfs_key {
    const char *start; /* of the line, up to the number */
    uint64_t *value;   /* left alone if there is no such line */
};

void procfs_read_keys(const char *directory, const char *name, const struct procfs_key *keys,
                      size_t count);

/* Parses up to `count` consecutive numbers, and returns how many it found. */
size_t procfs_numbers(const char *text, uint64_t *numbers, size_t count);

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
