#include "order/blend.h"

#include "common/util.h"
#include "order/order.h"

/* rows * weight / total, rounded to the nearest integer. */
static uint64_t share_of(unsigned __int128 rows, uint64_t weight, uint64_t total)
{
    return (uint64_t)((rows * weight + total / 2) / total);
}

/*
 * Returns the part that owns `*position`, by bisecting the parts. Each split assigns rows as
 * Bresenham's line algorithm does, so neither half is ever a whole row from its share, and no
 * counters are needed. Sets `*position` to the number of earlier rows that the part has had.
 */
static size_t find_part(const struct blend *blend, uint64_t *position)
{
    const uint64_t *before = blend->weight_before;
    size_t low = 0;
    for (size_t high = blend->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        uint64_t weight = before[middle] - before[low], total = before[high] - before[low];
        uint64_t earlier = share_of(*position, weight, total);
        if (share_of((unsigned __int128)*position + 1, weight, total) > earlier) {
            *position = earlier;
            high = middle;
        } else {
            *position -= earlier;
            low = middle;
        }
    }
    return low;
}

uint64_t blend_sample(const struct blend *blend, uint64_t seed, uint64_t position, uint32_t block)
{
    size_t part = find_part(blend, &position);
    uint64_t first = blend->first_id[part], samples = blend->first_id[part + 1] - first;
    /* Each part gets its own seed, or parts of equal size would be shuffled alike. */
    uint64_t own_seed = draws_for((struct draw_key){seed, 0, part}, DRAW_BLEND).key;
    struct draw_key key = {own_seed, position / samples, position % samples};
    return first + order_in_blocks(key, samples, block);
}

size_t blend_part_of(const struct blend *blend, uint64_t id)
{
    return last_at_most(blend->first_id, blend->count, id);
}
