#include "source/parquet/integers.h"

#define MAX_RUN_WIDTH 32

uint64_t packed_bits_next(struct packed_bits *bits, bool *damaged)
{
    size_t first = bits->position / 8, size = cursor_left(&bits->bytes);
    unsigned shift = bits->position % 8;
    bits->position += bits->width;
    if (bits->width == 0)
        return 0;
    if (bits->position > 8 * size) {
        *damaged = true;
        return 0;
    }
    uint64_t word = 0;
    if (size - first >= sizeof(word)) /* a constant size is copied inline */
        memcpy(&word, bits->bytes.at + first, sizeof(word));
    else
        memcpy(&word, bits->bytes.at + first, size - first);
    word >>= shift;
    if (shift + bits->width > 64)
        word |= (uint64_t)bits->bytes.at[first + sizeof(word)] << (64 - shift);
    return word & UINT64_MAX >> (64 - bits->width);
}

/* Some writers leave out the padding of the last group. */
static struct packed_bits take_groups(struct cursor *input, uint64_t groups, unsigned width)
{
    return (struct packed_bits){cursor_take(input, MIN(groups * width, cursor_left(input))), 0,
                                width};
}

void runs_start_next(struct runs *runs)
{
    struct cursor *input = &runs->input;
    while (runs->left == 0 && !input->damaged) {
        uint64_t head = cursor_varint(input), count = head >> 1;
        if (head > UINT32_MAX || runs->width > MAX_RUN_WIDTH) {
            input->damaged = true;
        } else if ((runs->is_packed = head & 1)) {
            runs->packed = take_groups(input, count, runs->width);
            runs->left = 8 * count;
        } else {
            runs->repeated = cursor_number(input, div_round_up(runs->width, 8));
            runs->left = count;
        }
    }
    if (input->damaged)
        *runs = (struct runs){*input, .left = 1};
}

struct deltas deltas_over(struct cursor input)
{
    struct deltas deltas = {0};
    uint64_t block_size = cursor_varint(&input);
    deltas.miniblocks = cursor_varint(&input);
    deltas.count = cursor_varint(&input);
    deltas.last = (uint64_t)cursor_zigzag(&input);
    deltas.miniblock_size = deltas.miniblocks ? block_size / deltas.miniblocks : 0;
    input.damaged |=
        block_size > UINT32_MAX || deltas.miniblock_size == 0 || deltas.miniblock_size % 8;
    deltas.input = input;
    return deltas;
}

static void start_miniblock(struct deltas *deltas)
{
    if (cursor_left(&deltas->widths) == 0) {
        deltas->least_delta = (uint64_t)cursor_zigzag(&deltas->input);
        deltas->widths = cursor_take(&deltas->input, deltas->miniblocks);
    }
    unsigned width = (unsigned)cursor_number(&deltas->widths, 1);
    deltas->input.damaged |= width > 64;
    deltas->packed = take_groups(&deltas->input, deltas->miniblock_size / 8, MIN(width, 64));
    deltas->left = deltas->miniblock_size;
}

uint64_t deltas_next(struct deltas *deltas)
{
    deltas->input.damaged |= deltas->taken == deltas->count;
    if (deltas->input.damaged)
        return 0;
    if (deltas->taken++ == 0)
        return deltas->last;
    if (deltas->left == 0)
        start_miniblock(deltas);
    deltas->left--;
    deltas->last += deltas->least_delta + packed_bits_next(&deltas->packed, &deltas->input.damaged);
    return deltas->last;
}

struct cursor deltas_rest(struct deltas deltas)
{
    /* The header holds the first number. */
    for (uint64_t passed = 1; passed < deltas.count && !deltas.input.damaged; passed += deltas.left)
        start_miniblock(&deltas);
    return deltas.input;
}
