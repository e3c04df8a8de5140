/*
 * Buffers a crop's Y, Cb and Cr samples for a few rows of MCUs. Rows may be filled in any order,
 * and go to the sink in order, as RGB.
 */
#pragma once

#include "base/arena.h"
#include "decode/baseline/kernels.h"

/* MCU rows buffered: enough that one slow row seldom leaves the other lanes idle. */
#define PLANE_ROWS 8

struct planes {
    const struct mcu_grid *grid;
    const struct pixel_kernels *kernels;
    struct image_rect crop, mcus;
    struct row_sink *sink;

    uint8_t *samples;
    size_t stride, row_bytes;
    size_t starts[MAX_PLANES]; /* of each plane, within a row of MCUs */
    bool is_filled[PLANE_ROWS];
    uint32_t filled_up_to; /* the first MCU row not yet filled */

    uint8_t *rgb;
    size_t rgb_stride;
    uint32_t rgb_capacity, rgb_count;
    uint32_t next_line; /* the next pixel row to convert */
};

/* Sets every member except `kernels` and `sink`, taking the buffers from `arena`. */
void planes_place(struct planes *planes, const struct mcu_grid *grid, struct image_rect crop,
                  struct arena *arena);

/* Where a row of MCUs goes. Its first 8 columns are spare. */
static inline uint8_t *planes_row(const struct planes *planes, uint32_t row)
{
    return planes->samples + row % PLANE_ROWS * planes->row_bytes;
}

/* Sends finished rows to the sink to free a buffer for MCU row `row`. False if none is free yet. */
bool planes_make_room(struct planes *planes, uint32_t row);

/* Marks an MCU row as decoded. Once all are, the remaining pixels go to the sink. */
void planes_mark_filled(struct planes *planes, uint32_t row);
