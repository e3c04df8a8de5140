/* NVIDIA's management library (NVML): GPUs' utilisation and nodes. Any of these calls may block
 * forever. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "host/topology.h"

#define MAX_SAMPLED_GPUS 64

struct gpu_samples {
    size_t count;
    struct gpu_sample {
        char address[PCI_ADDRESS_SIZE]; /* as the kernel spells it */
        double idle_share;
    } items[MAX_SAMPLED_GPUS];
};

/* False if there is no NVML, or no driver behind it. */
bool nvml_use_open(void);
void nvml_use_close(void);

/* Omits any GPU that reports no utilisation, as under MIG. */
void nvml_use_sample(struct gpu_samples *samples);

/*
 * The id of the one node that is nearest the GPU at this PCI address, or -1. NVML may know it where
 * a hypervisor hides it. Needs no nvml_use_open().
 */
int nvml_node_of_gpu(const char *address);
