#include "transform/columns.h"

#include <string.h>

void columns_place(struct columns *columns, const struct taps *taps, bool interleaved,
                   struct arena *arena)
{
    *columns = (struct columns){
        .block_count = (uint32_t)div_round_up(taps->axis->length, BLOCK_COLUMNS),
        .pair_count = (uint32_t)div_round_up(taps->width, 2),
        .shift = taps->shift,
        .interleaved = interleaved,
    };
    columns->blocks = arena_take(arena, columns->block_count, sizeof(*columns->blocks));
    columns->weights = arena_take(arena, columns_plane_length(columns) * columns->pair_count,
                                  sizeof(*columns->weights));
}

static void compute_block(struct columns *columns, const struct taps *taps, enum padding_mode mode,
                          uint32_t index)
{
    struct column_block *block = &columns->blocks[index];
    struct pair *weights = columns->weights + (size_t)index * columns->pair_count * BLOCK_COLUMNS;
    uint32_t lowest = UINT32_MAX, highest = 0;
    for (uint32_t i = 0; i < BLOCK_COLUMNS; i++) {
        /* The last column is repeated to fill its block. */
        uint32_t column = MIN(index * BLOCK_COLUMNS + i, taps->axis->length - 1);
        uint32_t entry = taps_entry(taps, axis_resized_index(taps->axis, mode, column));
        uint32_t offset = taps->firsts[entry] * IMAGE_CHANNELS;
        block->offsets[i] = offset;
        lowest = MIN(lowest, offset);
        highest = MAX(highest, offset);
        const int16_t *source = taps_weights(taps, entry);
        for (size_t pair = 0; pair < columns->pair_count; pair++)
            memcpy(&weights[pair * BLOCK_COLUMNS + i], source + 2 * pair, sizeof(*weights));
    }
    block->lowest = lowest;
    block->highest = highest;
    columns->widest_block = MAX(columns->widest_block, highest - lowest);
}

void columns_compute(struct columns *columns, const struct taps *taps, enum padding_mode mode)
{
    for (uint32_t index = 0; index < columns->block_count; index++)
        compute_block(columns, taps, mode, index);
}
