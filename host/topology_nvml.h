/* NVIDIA's management library, which may know a GPU's node where a hypervisor hides it. */
#pragma once

/* The id of the one node that is nearest the GPU at this PCI address, or -1. */
int nvml_node_of_gpu(const char *address);
