/* Machine-wide statistics, read from procfs on each call. */
#pragma once

#include <stdint.h>

#include "proto/feedd.pb-c.h"

/*
 * The caller frees the result with node_free(). NULL if out of memory. GPU figures come from
 * gpu_sampler_get(). `root` is a prefix for "/proc" and "/sys".
 */
Wire__Node *node_describe(const char *root);

void node_free(Wire__Node *node);

/* Memory and swap. The members match the Node message. Any that procfs lacks is 0. */
struct node_memory {
    uint64_t bytes, available_bytes, swap_used_bytes;
    uint64_t swapped_in_bytes, swapped_out_bytes, major_faults, refaulted_bytes; /* totals */
};

/* Reads two short files, so a timer may call it. */
struct node_memory node_memory_read(const char *root);
