#include "host/procfs.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"

FILE *procfs_open(const char *root, const char *name)
{
    AUTO_FREE char *path = text_format("%s/proc/%s", root, name);
    return path ? fopen(path, "re") : NULL;
}

void procfs_read_keys(const char *root, const char *name, const struct procfs_key *keys,
                      size_t count)
{
    AUTO(file) FILE *file = procfs_open(root, name);
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; file && getline(&line, &size, file) > 0;) {
        for (const struct procfs_key *key = keys; key < keys + count; key++) {
            if (strncmp(line, key->start, strlen(key->start)) == 0)
                procfs_numbers(line + strlen(key->start), key->value, 1);
        }
    }
}

size_t procfs_numbers(const char *text, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *end;
        uint64_t number = strtoull(text, &end, 10);
        if (end == text)
            return i;
        numbers[i] = number;
        text = end;
    }
    return count;
}
