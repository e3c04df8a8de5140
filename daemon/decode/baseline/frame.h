/*
 * The header of a JPEG file that our own decoder takes: 8 bits, Huffman codes, one sequential scan,
 * and grey or YCbCr at 4:4:4, 4:2:2 or 4:2:0. Anything odd is left for libjpeg-turbo to judge.
 */
#pragma once

#include <stdbool.h>

#include "base/image.h"
#include "decode/orientation.h"

#define BLOCK_SIDE 8
#define BLOCK_VALUES 64
#define MAX_PLANES 3
#define MAX_MCU_BLOCKS 6
#define MAX_CODE_BITS 16

/* The image as a grid of MCUs. Each holds its luma blocks, then one block of each chroma plane. */
struct mcu_grid {
    uint16_t width, height; /* of the image, in pixels */
    uint8_t components;
    uint8_t across, down; /* luma blocks in an MCU */
};

bool grid_is_supported(const struct mcu_grid *grid);

static inline uint32_t mcu_width(const struct mcu_grid *grid)
{
    return BLOCK_SIDE * grid->across;
}

static inline uint32_t mcu_height(const struct mcu_grid *grid)
{
    return BLOCK_SIDE * grid->down;
}

static inline uint32_t mcu_blocks(const struct mcu_grid *grid)
{
    return grid->across * grid->down + grid->components - 1;
}

static inline uint32_t mcu_component(const struct mcu_grid *grid, uint32_t block)
{
    uint32_t luma_blocks = grid->across * grid->down;
    return block < luma_blocks ? 0 : block - luma_blocks + 1;
}

static inline uint32_t grid_columns(const struct mcu_grid *grid)
{
    return (grid->width + mcu_width(grid) - 1) / mcu_width(grid);
}

static inline uint32_t grid_rows(const struct mcu_grid *grid)
{
    return (grid->height + mcu_height(grid) - 1) / mcu_height(grid);
}

/* The MCUs under a crop, with those that upsampling reaches into. */
struct image_rect grid_mcus_for(const struct mcu_grid *grid, struct image_rect crop);

/* As a DHT segment has it: how many codes there are of each length, then their symbols. */
struct huffman_spec {
    uint8_t counts[MAX_CODE_BITS];
    uint8_t symbols[];
};

/* Points into the header that it was parsed from. */
struct frame {
    struct mcu_grid grid;
    struct component {
        const uint8_t *quantiser; /* in zigzag order */
        const struct huffman_spec *dc, *ac;
    } components[MAX_PLANES];
    uint32_t restart_interval; /* in MCUs; 0 for none */
    enum orientation orientation;
    size_t header_size;    /* where the scan's data starts */
    size_t essential_size; /* `header_size` without metadata and comments */
};

bool frame_parse(const uint8_t *data, size_t size, struct frame *frame);

/* Copies an accepted header without its metadata and comments: `essential_size` bytes. */
void frame_copy_essentials(const uint8_t *data, size_t size, uint8_t *essentials);

/*
 * Whether an EOI marker ends the scan. `data` runs from inside any JPEG's scan to the file's end.
 */
bool scan_ends_in_eoi(const uint8_t *data, size_t size);

/* The first component with the same two Huffman tables as this one, so that they are built once. */
static inline uint32_t frame_tables_owner(const struct frame *frame, uint32_t component)
{
    const struct component *own = &frame->components[component], *other = frame->components;
    while (other->dc != own->dc || other->ac != own->ac)
        other++;
    return (uint32_t)(other - frame->components);
}
