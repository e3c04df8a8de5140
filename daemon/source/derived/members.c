#include "source/derived/members.h"

#include <errno.h>
#include <stdlib.h>

#include "common/util.h"

#define WORDS_PER_BLOCK UINT64_C(8)
#define IDS_PER_BLOCK (64 * WORDS_PER_BLOCK)

int members_init(struct members *members, uint64_t limit)
{
    uint64_t blocks = div_round_up(limit, IDS_PER_BLOCK);
    members->bits = calloc(blocks * WORDS_PER_BLOCK, sizeof(*members->bits));
    members->before = calloc(blocks, sizeof(*members->before));
    return members->bits && members->before ? 0 : -ENOMEM;
}

void members_cleanup(struct members *members)
{
    free(members->bits);
    free(members->before);
}

void members_add(struct members *members, uint64_t id)
{
    while (members->blocks <= id / IDS_PER_BLOCK)
        members->before[members->blocks++] = members->count;
    members->bits[id / 64] |= UINT64_C(1) << id % 64;
    members->count++;
}

uint64_t members_nth(const struct members *members, uint64_t number)
{
    size_t block = last_at_most(members->before, members->blocks, number);
    uint64_t left = number - members->before[block], word = block * WORDS_PER_BLOCK;
    while (left >= (uint64_t)__builtin_popcountll(members->bits[word]))
        left -= (uint64_t)__builtin_popcountll(members->bits[word++]);
    uint64_t bits = members->bits[word];
    for (; left > 0; left--)
        bits &= bits - 1;
    return word * 64 + (uint64_t)__builtin_ctzll(bits);
}
