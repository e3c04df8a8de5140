/* Which node memory goes to, and which it went to. Containers often forbid asking either. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PAGE_SAMPLES 128

struct page_census {
    uint32_t nodes[PAGE_SAMPLES], counts[PAGE_SAMPLES];
    size_t node_count; /* 0 if the kernel will not say */
};

/* The calling thread's new pages go to this node until it is full; for -1, to where it runs. */
void pages_prefer(int node);

/* Samples a mapping evenly, and counts the pages that this process has touched. */
void pages_count(const void *base, size_t size, struct page_census *census);
