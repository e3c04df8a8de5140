/* What this process uses, and what its cgroup allows. */
#pragma once

#include "proto/feedd.pb-c.h"

/* `root` is as in cgroup.h. `started_ns` is the process's start, by now_ns(). */
Wire__EngineUsage usage_describe(const char *root, uint64_t started_ns);
