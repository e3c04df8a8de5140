/* Allocates a ring's pages, on the NUMA node that the engine chose. */
#pragma once

#include "proto/channel.h"

/* As fallocate: -1 and errno. `placement` may be NULL, and is never a reason to fail. */
int ring_memory_allocate(int fd, size_t size, const Wire__RingPlacement *placement);
