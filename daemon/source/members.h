/* A set of sample ids that gives its Nth member quickly, in little over a bit for each id. */
#pragma once

#include <stdint.h>

/* Starts zeroed. */
struct members {
    uint64_t count;
    uint64_t *bits;
    uint64_t *before; /* the count of members before each block of bits */
    uint64_t blocks;  /* that have been begun */
};

/* Makes room for the ids below `limit`. */
int members_init(struct members *members, uint64_t limit);
void members_cleanup(struct members *members);

/* Ids must be added in rising order. */
void members_add(struct members *members, uint64_t id);

uint64_t members_nth(const struct members *members, uint64_t number);
