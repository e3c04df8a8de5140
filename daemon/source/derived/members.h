/* A bitmap of sample ids that finds its Nth member quickly, in little over one bit per id. */
#pragma once

#include <stdint.h>

/* Starts zeroed. */
struct members {
    uint64_t count;
    uint64_t *bits;
    uint64_t *before; /* the count of members before each block of bits */
    uint64_t blocks;  /* blocks started so far */
};

/* Allocates for the ids below `limit`. Returns 0 or -ENOMEM. */
int members_init(struct members *members, uint64_t limit);
void members_cleanup(struct members *members);

/* Ids must be added in rising order. */
void members_add(struct members *members, uint64_t id);

uint64_t members_nth(const struct members *members, uint64_t number);
