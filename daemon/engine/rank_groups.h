/* Groups the shuffling ranks of one job, loader name and dataset, to find seeds that differ. */
#pragma once

#include <stdint.h>

#include "common/hash_table.h"

/* Starts zeroed, and must not move while it is in a group. */
struct rank_member {
    uint32_t rank;
    uint64_t seed;
    uint64_t group; /* its key, or 0 */
    struct rank_member *older;
};

/* Returns 0 or -ENOMEM. */
int rank_group_join(struct hash_table *groups, uint64_t key, struct rank_member *member);

/* Does nothing unless the member has joined. */
void rank_group_leave(struct hash_table *groups, struct rank_member *member);

/* An older member of another rank whose seed differs, or NULL. */
const struct rank_member *rank_with_other_seed(const struct rank_member *member);
