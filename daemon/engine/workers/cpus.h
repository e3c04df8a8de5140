/* Which CPUs the engine may use. */
#pragma once

#include "common/cpuset.h"

/* Moves every thread of this process. CPUs that its cpuset forbids are ignored. */
void cpus_confine_process(const struct cpuset *cpus);
