/* Allocates a ring's pages, on the NUMA node that the engine chose. */
#pragma once

#include "proto/channel.h"

/* Returns 0, or -1 with errno set. `placement` is a preference, and may be NULL. */
int ring_memory_allocate(int fd, size_t size, const Wire__RingPlacement *placement);
