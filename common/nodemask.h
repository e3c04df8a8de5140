/* A set of one NUMA node, as mbind and set_mempolicy take it. */
#pragma once

#define NODEMASK_BITS 1024
#define NODEMASK_WORD_BITS (8 * sizeof(unsigned long))

/* The kernel reads one bit fewer than it is told. */
#define NODEMASK_SYSCALL_BITS (NODEMASK_BITS + 1UL)

struct nodemask {
    unsigned long words[NODEMASK_BITS / NODEMASK_WORD_BITS];
};

/* Empty for a node that cannot exist. */
static inline struct nodemask nodemask_of(unsigned node)
{
    struct nodemask mask = {0};
    if (node < NODEMASK_BITS)
        mask.words[node / NODEMASK_WORD_BITS] = 1UL << node % NODEMASK_WORD_BITS;
    return mask;
}
