#include "host/kernel_files.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"

#define MAX_FILE_SIZE (32 * KIB) /* a list of every other CPU */

FILE *procfs_open(const char *directory, const char *name)
{
    AUTO_FREE char *path = text_format("%s/%s", directory, name);
    return path ? fopen(path, "re") : NULL;
}

void procfs_read_keys(const char *directory, const char *name, const struct procfs_key *keys,
                      size_t count)
{
    AUTO(file) FILE *file = procfs_open(directory, name);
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

char *sysfs_text(const char *directory, const char *name)
{
    AUTO_FREE char *path = text_format("%s/%s", directory, name);
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char text[MAX_FILE_SIZE];
    ssize_t size = fd >= 0 ? read(fd, text, sizeof(text)) : -1;
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    return size < 0 ? NULL : strndup(text, size);
}

double sysfs_number(const char *directory, const char *name, double fallback)
{
    AUTO_FREE char *text = sysfs_text(directory, name);
    char *end = text;
    double number = text ? strtod(text, &end) : 0;
    return end != text && number >= -1 && number <= INT32_MAX ? number : fallback;
}

struct cpuset sysfs_cpus(const char *directory, const char *name)
{
    struct cpuset cpus = {0};
    AUTO_FREE char *text = sysfs_text(directory, name);
    for (char *next = text; next && isdigit((unsigned char)*next); next += *next == ',') {
        unsigned long first = strtoul(next, &next, 10);
        unsigned long last = *next == '-' ? strtoul(next + 1, &next, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < CPUSET_MAX; cpu++)
            cpuset_add(&cpus, cpu);
    }
    return cpus;
}

glob_t sysfs_find(const char *directory, const char *pattern)
{
    AUTO_FREE char *path = text_format("%s/%s", directory, pattern);
    glob_t paths = {0};
    if (path)
        glob(path, 0, NULL, &paths);
    return paths;
}
