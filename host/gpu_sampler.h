/*
 * Samples GPU utilisation through NVML on a thread that exists only while requests keep coming. No
 * call here blocks. There is one sampler per process, since a thread stuck in the driver cannot be
 * ended.
 */
#pragma once

#include "host/nvml.h"

/* Call once. Returns an eventfd that is signalled after each sample, or -1 with errno set. */
int gpu_sampler_init(void);

/* Requests a new sample, unless the last one is still fresh. */
void gpu_sampler_ask(void);

/* Whether a request is pending, and under 1 s old. */
bool gpu_sampler_is_busy(void);

/* Copies the last sample, or an empty one if the last is over 5 s old. */
void gpu_sampler_get(struct gpu_samples *samples);
