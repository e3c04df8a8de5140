#pragma once

#include <string.h>

#include "common/kernel_file.h"

/* The overflow uid, as which users outside this user namespace appear; -1 if all are mapped. */
static inline uid_t find_unmapped_uid(void)
{
    char line[64];
    if (!kernel_file_read("/proc/self/uid_map", line, sizeof(line)) || strstr(line, "4294967295"))
        return (uid_t)-1;
    bool known = kernel_file_read("/proc/sys/kernel/overflowuid", line, sizeof(line));
    return known ? (uid_t)strtoul(line, NULL, 10) : 65534;
}
