/* A set of CPUs. Linux allows more than cpu_set_t holds, and refuses a set that is too small. */
#pragma once

#include <sched.h>
#include <stdbool.h>

#define CPUSET_MAX 8192

struct cpuset {
    cpu_set_t parts[CPUSET_MAX / CPU_SETSIZE];
};

static inline void cpuset_add(struct cpuset *set, unsigned cpu)
{
    CPU_SET_S(cpu, sizeof(*set), set->parts);
}

static inline bool cpuset_has(const struct cpuset *set, unsigned cpu)
{
    return CPU_ISSET_S(cpu, sizeof(*set), set->parts);
}

static inline unsigned cpuset_count(const struct cpuset *set)
{
    return (unsigned)CPU_COUNT_S(sizeof(*set), set->parts);
}

/* Adds the CPUs on which a thread may run: the calling one, for 0. */
static inline void cpuset_add_affinity(struct cpuset *set, pid_t thread)
{
    struct cpuset own;
    if (sched_getaffinity(thread, sizeof(own), own.parts) == 0)
        CPU_OR_S(sizeof(*set), set->parts, set->parts, own.parts);
}
