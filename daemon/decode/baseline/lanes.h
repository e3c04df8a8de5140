/*
 * The entropy decoder. Each symbol's position depends on the symbol before, so a single bit stream
 * leaves a core mostly idle. A seek table makes MCU rows independent, so several *lanes* each
 * decode a row in the same loop. The loop has no end-of-block branch, which would be unpredictable.
 */
#pragma once

#include "decode/baseline/huffman.h"
#include "decode/baseline/window.h"

#define LANES 4
#define LOOKUP_BITS 10

/* A lane decodes a *piece* of its row at a time: whole MCUs, and few enough to stay in cache. */
#define PIECE_BLOCKS 24

/* A lane's state is the index of its last coefficient, counted from one block before the piece. */
#define LANE_STATES ((PIECE_BLOCKS + 2) * BLOCK_VALUES)

/* For each component a table of DC codes and one of AC codes, and one that stops a lane. */
#define LOOKUP_ENTRIES ((2 * MAX_PLANES + 1) << LOOKUP_BITS)

struct lanes {
    /* What to do for each table and each value of the next bits. See step(). */
    uint32_t actions[LOOKUP_ENTRIES];
    uint16_t biases[LOOKUP_ENTRIES];

    /* For each state: the table for the next symbol, and the coefficient's place in a piece. */
    uint32_t tables[LANE_STATES];
    uint16_t places[LANE_STATES];

    struct lane {
        /* Zeroed before a piece. A DC value is its difference from the one before. */
        _Alignas(64) uint16_t coefficients[(PIECE_BLOCKS + 1) * BLOCK_VALUES];
        uint32_t state;
        bool is_busy;
        const uint8_t *next; /* while the loop runs: where the lane's bits were loaded from */
        struct window window;
    } lanes[LANES];

    const struct frame_codes *codes;
    struct lane *stopped;
};

/* Call once. `group_blocks` is the number of blocks that the inverse DCT takes at a time. */
void lanes_init(struct lanes *lanes, uint32_t group_blocks);

/* Where a block's coefficients are in a piece, in zigzag order. */
static inline const uint16_t *lanes_places(const struct lanes *lanes, uint32_t block)
{
    return lanes->places + (block + 1) * BLOCK_VALUES;
}

/* Builds the lookup tables for one image. `codes` must stay valid until the image is decoded. */
void lanes_prepare(struct lanes *lanes, const struct frame *frame, const struct frame_codes *codes);

/* Starts a lane decoding from its window into the blocks from `first_block` to the piece's end. */
void lane_start(struct lane *lane, uint32_t first_block);

/* Decodes until a lane finishes its piece, and returns that lane. NULL if the data is invalid. */
struct lane *lanes_run(struct lanes *lanes);
