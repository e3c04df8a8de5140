/* Which CPUs the engine may use, and how much of them. */
#pragma once

#include "common/cpuset.h"

/* Moves every thread of this process. CPUs that its cpuset forbids are ignored. */
void cpus_confine_process(const struct cpuset *cpus);

/*
 * The tightest CPU quota of this process's cgroup and its ancestors, in whole CPUs rounded up, or
 * UINT_MAX. `root` goes before every path: "" but in tests.
 */
unsigned cpus_quota(const char *root);
