/* Reads procfs, where any file or line may be missing. `root` goes before every path. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* `name` is relative to /proc. NULL if it cannot be read. */
FILE *procfs_open(const char *root, const char *name);

struct procfs_key {
    const char *start; /* of the line, up to the number */
    uint64_t *value;   /* left alone if there is no such line */
};

void procfs_read_keys(const char *root, const char *name, const struct procfs_key *keys,
                      size_t count);

/* Parses up to `count` consecutive numbers, and returns how many it found. */
size_t procfs_numbers(const char *text, uint64_t *numbers, size_t count);
