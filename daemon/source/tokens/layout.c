/*
 * In the index of packed rows, a record is the first token and the places of each piece. That of
 * padded rows has no records. Each part's meta counts the places that are "filled" and "cut".
 */
#include "source/tokens/layout.h"

#include <stdint.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"

/*
 * Packing by blocks bounds memory and runs in parallel, at the cost of a partial row per block.
 * Changing the size changes the sample order.
 */
#define DOCUMENTS_PER_BLOCK (UINT64_C(1) << 20)

#define BEST_FIT_END UINT32_MAX

#define WORD_BITS 64

struct building {
    const struct layout *layout;
    const struct source_request *request;
};

struct block {
    uint64_t first;
    uint32_t count;
    uint64_t filled, cut;
};

/* The positions that a whole document fills, however long it is. */
static struct slice places_of(const struct layout *layout, uint64_t document)
{
    uint64_t start = bounds_start(layout->documents, document);
    uint64_t end = bounds_start(layout->documents, document + 1);
    return (struct slice){start, end > start ? end - layout->shift : start};
}

static int put_piece(struct index_part *part, uint64_t first, uint32_t places, struct error *error)
{
    return index_put_number(part, first, error) ?: index_put_number(part, places, error);
}

/* Best-fit-decreasing bin packing in linear time. Saved states depend on its exact result. */

/* Each bin is a list of items, the largest first. */
struct bins {
    uint32_t count;
    uint32_t *first; /* each bin's first item */
    uint32_t *next;  /* the item after each item, or BEST_FIT_END */
};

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

/* Sizes are below `capacity`; those of 0 are left out. `bins` needs cleanup even after -ENOMEM. */
static int best_fit(const uint32_t *sizes, uint32_t count, uint32_t capacity, struct bins *bins)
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

static void bins_cleanup(struct bins *bins)
{
    free(bins->first);
    free(bins->next);
}

static int pack_block(const struct layout *layout, struct block *block, struct index_part *part,
                      struct error *error)
{
    /* The remainder of each document after it has filled whole rows. */
    AUTO_FREE uint64_t *firsts = calloc(block->count, sizeof(*firsts));
    AUTO_FREE uint32_t *sizes = calloc(block->count, sizeof(*sizes));
    if (!firsts || !sizes)
        return fail_no_memory(error);
    for (uint32_t i = 0; i < block->count; i++) {
        struct slice rest = places_of(layout, block->first + i);
        block->filled += rest.end - rest.start;
        for (; rest.end - rest.start >= layout->seq_len; rest.start += layout->seq_len) {
            if (put_piece(part, rest.start, layout->seq_len, error) < 0 ||
                index_end_record(part, error) < 0)
                return error->code;
        }
        firsts[i] = rest.start;
        sizes[i] = (uint32_t)(rest.end - rest.start);
    }

    AUTO(bins) struct bins bins;
    int result = best_fit(sizes, block->count, layout->seq_len, &bins) ? fail_no_memory(error) : 0;
    for (uint32_t bin = 0; result == 0 && bin < bins.count; bin++) {
        for (uint32_t i = bins.first[bin]; result == 0 && i != BEST_FIT_END; i = bins.next[i])
            result = put_piece(part, firsts[i], sizes[i], error);
        result = result ?: index_end_record(part, error);
    }
    return result;
}

static void count_padded(const struct layout *layout, struct block *block)
{
    for (uint32_t i = 0; i < block->count; i++) {
        struct slice places = places_of(layout, block->first + i);
        uint64_t kept = MIN(places.end - places.start, layout->seq_len);
        block->filled += kept;
        block->cut += places.end - places.start - kept;
    }
}

static int build_block(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct building *building = context;
    const struct layout *layout = building->layout;
    struct block block = {.first = number * DOCUMENTS_PER_BLOCK};
    block.count = (uint32_t)MIN(bounds_count(layout->documents) - block.first, DOCUMENTS_PER_BLOCK);
    if (layout->kind == TOKENS_PADDED)
        count_padded(layout, &block);
    else if (pack_block(layout, &block, part, error) < 0)
        return error->code;
    if (json_object_set_new(part->meta, "filled", json_integer((json_int_t)block.filled)) < 0 ||
        json_object_set_new(part->meta, "cut", json_integer((json_int_t)block.cut)) < 0)
        return fail_no_memory(error);
    return source_advance(building->request, block.count, error);
}

static double total_of(const struct index *index, const char *key)
{
    double total = 0;
    for (size_t i = 0; i < index_part_count(index); i++)
        total += json_number_value(json_object_get(index_part_meta(index, i), key));
    return total;
}

static int lay_out_documents(const struct selection *selection, struct layout *layout,
                             struct error *error)
{
    uint64_t documents = bounds_count(layout->documents);
    struct building building = {layout, selection->indexing.request};
    struct index_recipe recipe = {"token-rows-1",
                                  .parts = div_round_up(documents, DOCUMENTS_PER_BLOCK),
                                  .build = build_block, .context = &building};
    const uint64_t shape[] = {layout->kind, layout->seq_len, layout->shift};
    uint64_t variant = hash_numbers(shape, ARRAY_SIZE(shape), selection_hash(selection));
    if (indexing_open(selection->indexing, recipe, variant, &layout->index, error) < 0)
        return error->code;
    double filled = total_of(layout->index, "filled"), cut = total_of(layout->index, "cut");
    if (filled == 0)
        return 0;
    layout->rows = layout->kind == TOKENS_PACKED ? index_count(layout->index) : documents;
    layout->padding_share = 1 - filled / ((double)layout->rows * layout->seq_len);
    layout->truncated_share = cut / (filled + cut);
    return 0;
}

static int lay_out_windows(const struct selection *selection, struct layout *layout,
                           struct error *error)
{
    const uint64_t one_run[] = {selection->tokens.start, selection->tokens.end};
    const uint64_t *starts = selection->run_starts ?: one_run;
    layout->runs = selection->run_starts ? selection->run_count : 1;
    if (!(layout->first_rows = calloc(layout->runs, sizeof(uint64_t))) ||
        !(layout->first_tokens = calloc(layout->runs, sizeof(uint64_t))))
        return fail_no_memory(error);
    for (size_t i = 0; i < layout->runs; i++) {
        layout->first_rows[i] = layout->rows;
        layout->first_tokens[i] = starts[i];
        layout->rows += (starts[i + 1] - starts[i] - layout->shift) / layout->seq_len;
    }
    return 0;
}

int layout_build(const struct selection *selection, const struct token_options *options,
                 struct layout *layout, struct error *error)
{
    *layout = (struct layout){options->seq_len, options->shift, .kind = options->layout};
    bool is_windows = layout->kind == TOKENS_IN_WINDOWS, is_marked = options->mark.kind;
    bool is_known = is_marked || selection->corpus->documents;
    bool wants_mask = token_options_want(options, OUTPUT_LOSS_MASK);
    bool is_needed = !is_windows || token_options_want(options, OUTPUT_POSITIONS) ||
                     token_options_want(options, OUTPUT_CU_SEQLENS) ||
                     (wants_mask && (is_known || options->track_count == 1));
    if (is_needed && !is_known)
        return fail(error, EINVAL,
                    "%s documents, and %s does not say where they are: give eos_id or bos_id",
                    is_windows ? "these extras need" : "this layout needs",
                    selection->corpus->first_unmarked);
    if (is_needed && !(is_windows && is_marked) &&
        selection_index(selection, &layout->documents, error) < 0)
        return error->code;
    if (!is_windows)
        return lay_out_documents(selection, layout, error);
    return lay_out_windows(selection, layout, error);
}

void layout_cleanup(struct layout *layout)
{
    free(layout->first_rows);
    free(layout->first_tokens);
    index_free(layout->index);
    bounds_free(layout->documents);
}

static uint32_t packed_pieces(struct index_record record, struct piece *pieces, uint32_t room)
{
    uint32_t count = 0;
    for (const uint8_t *at = record.bytes; at < record.bytes + record.size; count++) {
        uint64_t first = index_take_number(&at);
        uint32_t places = (uint32_t)index_take_number(&at);
        if (count < room)
            pieces[count] = (struct piece){first, places};
    }
    return count;
}

uint32_t layout_pieces(const struct layout *layout, uint64_t row, struct piece *pieces,
                       uint32_t room)
{
    if (layout->kind == TOKENS_PACKED)
        return packed_pieces(index_record(layout->index, row), pieces, room);
    if (room > 0 && layout->kind == TOKENS_PADDED) {
        struct slice places = places_of(layout, row);
        *pieces =
            (struct piece){places.start, (uint32_t)MIN(places.end - places.start, layout->seq_len)};
    } else if (room > 0) {
        size_t run = last_at_most(layout->first_rows, layout->runs, row);
        uint64_t offset = (row - layout->first_rows[run]) * layout->seq_len;
        *pieces = (struct piece){layout->first_tokens[run] + offset, layout->seq_len};
    }
    return 1;
}
