/* The machine's memory and swap. It reads two short files, so a timer may call it. */
#pragma once

#include <stdint.h>

/* The members match the Node message. Any that procfs lacks is 0. */
struct node_memory {
    uint64_t bytes, available_bytes, swap_used_bytes;
    uint64_t swapped_in_bytes, swapped_out_bytes, major_faults, refaulted_bytes; /* totals */
};

/* `root` goes before "/proc": see topology_root(). */
struct node_memory node_memory_read(const char *root);
