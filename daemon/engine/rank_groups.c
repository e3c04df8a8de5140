#include "engine/rank_groups.h"

#include <errno.h>

struct rank_group {
    uint64_t key;
    struct rank_member *newest;
};

int rank_group_join(struct hash_table *groups, uint64_t key, struct rank_member *member)
{
    struct rank_group *group = hash_table_add(groups, sizeof(*group), key ?: 1);
    if (!group)
        return -ENOMEM;
    member->group = key ?: 1;
    member->older = group->newest;
    group->newest = member;
    return 0;
}

void rank_group_leave(struct hash_table *groups, struct rank_member *member)
{
    if (!member->group)
        return;
    struct rank_group *group = hash_table_find(groups, sizeof(*group), member->group);
    struct rank_member **link = &group->newest;
    while (*link != member)
        link = &(*link)->older;
    *link = member->older;
    if (!group->newest)
        hash_table_remove(groups, sizeof(*group), group);
}

/* A rank may have several loaders on one dataset, so a match with any of them will do. */
const struct rank_member *rank_with_other_seed(const struct rank_member *member)
{
    const struct rank_member *differing = NULL;
    for (const struct rank_member *other = member->older; other; other = other->older) {
        if (other->rank == member->rank)
            continue;
        if (other->seed == member->seed)
            return NULL;
        differing = differing ?: other;
    }
    return differing;
}
