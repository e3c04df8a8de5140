/* Machine-wide statistics, read from procfs on each call. */
#pragma once

#include "proto/feedd.pb-c.h"

/*
 * The caller frees the result with node_free(). NULL if out of memory. GPU figures come from
 * gpu_sampler_get(). `root` is a prefix for "/proc" and "/sys".
 */
Wire__Node *node_describe(const char *root);

void node_free(Wire__Node *node);
