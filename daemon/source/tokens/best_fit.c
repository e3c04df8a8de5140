#include "source/tokens/best_fit.h"

#include <string.h>

#include "common/cleanup.h"

#define WORD_BITS 64

/* Stacks of numbers, one for each key, and a quick way to the next key that has any. */
struct stacks {
    uint32_t *top, *below;
    uint64_t *used, *used_words; /* a bit for each key, and one for each word of those */
    uint32_t keys;
};

static void stacks_cleanup(struct stacks *stacks)
{
    free(stacks->top);
    free(stacks->below);
    free(stacks->used);
    free(stacks->used_words);
}

static int stacks_init(struct stacks *stacks, uint32_t keys, uint32_t numbers)
{
    *stacks = (struct stacks){calloc(keys, sizeof(uint32_t)), calloc(numbers + 1, sizeof(uint32_t)),
                              calloc(keys / WORD_BITS + 1, sizeof(uint64_t)),
                              calloc(keys / WORD_BITS / WORD_BITS + 2, sizeof(uint64_t)), keys};
    return stacks->top && stacks->below && stacks->used && stacks->used_words ? 0 : -ENOMEM;
}

static uint64_t bit_for(uint32_t number)
{
    return UINT64_C(1) << number % WORD_BITS;
}

static uint64_t bits_from(const uint64_t *words, uint32_t number)
{
    return words[number / WORD_BITS] & -bit_for(number);
}

static int has_any(const struct stacks *stacks, uint32_t key)
{
    return (stacks->used[key / WORD_BITS] & bit_for(key)) != 0;
}

static void push(struct stacks *stacks, uint32_t key, uint32_t number)
{
    stacks->below[number] = has_any(stacks, key) ? stacks->top[key] : BEST_FIT_END;
    stacks->top[key] = number;
    stacks->used[key / WORD_BITS] |= bit_for(key);
    stacks->used_words[key / WORD_BITS / WORD_BITS] |= bit_for(key / WORD_BITS);
}

static uint32_t pop(struct stacks *stacks, uint32_t key)
{
    uint32_t number = stacks->top[key], word = key / WORD_BITS;
    stacks->top[key] = stacks->below[number];
    if (stacks->top[key] == BEST_FIT_END && !(stacks->used[word] &= ~bit_for(key)))
        stacks->used_words[word / WORD_BITS] &= ~bit_for(word);
    return number;
}

/* The least key from `key` up that has a number, or BEST_FIT_END. */
static uint32_t next_used(const struct stacks *stacks, uint32_t key)
{
    uint32_t word = key / WORD_BITS;
    uint64_t bits = bits_from(stacks->used, key);
    if (!bits) {
        uint32_t group = ++word / WORD_BITS;
        uint64_t words = bits_from(stacks->used_words, word);
        while (!words && group < stacks->keys / WORD_BITS / WORD_BITS)
            words = stacks->used_words[++group];
        if (!words)
            return BEST_FIT_END;
        word = group * WORD_BITS + (uint32_t)__builtin_ctzll(words);
        bits = stacks->used[word];
    }
    return word * WORD_BITS + (uint32_t)__builtin_ctzll(bits);
}

int best_fit(const uint32_t *sizes, uint32_t count, uint32_t capacity, struct bins *bins)
{
    AUTO(stacks) struct stacks by_size = {0};
    AUTO(stacks) struct stacks by_space = {0};
    AUTO_FREE uint32_t *last = calloc(count + 1, sizeof(*last));
    *bins =
        (struct bins){0, calloc(count + 1, sizeof(uint32_t)), calloc(count + 1, sizeof(uint32_t))};
    if (!last || !bins->first || !bins->next || stacks_init(&by_size, capacity, count) < 0 ||
        stacks_init(&by_space, capacity, count) < 0)
        return -ENOMEM;
    /* Push in reverse, so that items of equal size are popped in their original order. */
    for (uint32_t item = count; item-- > 0;)
        push(&by_size, sizes[item], item);

    for (uint32_t size = capacity - 1; size > 0; size--) {
        while (has_any(&by_size, size)) {
            uint32_t item = pop(&by_size, size), space = next_used(&by_space, size);
            uint32_t bin = space == BEST_FIT_END ? bins->count++ : pop(&by_space, space);
            *(space == BEST_FIT_END ? &bins->first[bin] : &bins->next[last[bin]]) = item;
            bins->next[last[bin] = item] = BEST_FIT_END;
            push(&by_space, (space == BEST_FIT_END ? capacity : space) - size, bin);
        }
    }
    return 0;
}

void bins_cleanup(struct bins *bins)
{
    free(bins->first);
    free(bins->next);
}
