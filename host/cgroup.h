/* This process's cgroups, v1 or v2. `root` prefixes every path, and is "" except in tests. */
#pragma once

#include <stdint.h>

#include "common/error.h"

/* The tightest CPU quota of the cgroup and its ancestors, in whole CPUs rounded up, or UINT_MAX. */
unsigned cgroup_cpu_quota(const char *root);

/* The tightest memory limit of the cgroup and its ancestors, at most the machine's memory. */
uint64_t cgroup_usable_memory(const char *root);

/* The bytes that could still be allocated within that limit, counting the page cache as free. */
uint64_t cgroup_available_memory(const char *root);

/* The cgroup's memory usage, including its page cache. 0 if unknown. */
uint64_t cgroup_used_memory(const char *root);

/* The longest time for which a CPU quota has throttled the cgroup or any one ancestor. */
uint64_t cgroup_throttled_ns(const char *root);

/* The folder of the version 2 cgroup, which the caller frees. NULL if there is none. */
char *cgroup_directory(const char *root);

int cgroup_write(const char *directory, const char *name, const char *text, struct error *error);
