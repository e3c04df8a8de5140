/*
 * The clock for timeouts. It leaves out time in which the process was suspended: by SIGSTOP, a
 * frozen cgroup or a paused virtual machine.
 *
 * No kernel clock does that. So whoever waits reads this one at least every AWAKE_TICK_NS, and a
 * longer gap between two readings, by any threads, counts as two ticks at most.
 */
#pragma once

#include "common/util.h"

#define AWAKE_TICK_NS (100 * NS_PER_MS)

/* Never 0, and never goes back. Not comparable with now_ns(), or between processes. */
uint64_t awake_ns(void);
