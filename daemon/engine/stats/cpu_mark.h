/* Measures a thread's CPU time without a system call for each sample. */
#pragma once

#include "common/util.h"

#define CPU_MARK_INTERVAL_NS NS_PER_MS

/* One for each thread. Starts zeroed. */
struct cpu_mark {
    uint64_t time_ns, cpu_ns;
};

static inline uint64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return nanoseconds_of(used);
}

static inline void cpu_mark_renew(struct cpu_mark *mark, uint64_t now)
{
    if (now - mark->time_ns > CPU_MARK_INTERVAL_NS)
        *mark = (struct cpu_mark){now, thread_cpu_ns()};
}

/* CPU time since the last cpu_mark_renew(), plus up to CPU_MARK_INTERVAL_NS from before it. */
static inline uint64_t cpu_mark_used_ns(const struct cpu_mark *mark)
{
    return thread_cpu_ns() - mark->cpu_ns;
}
