/* Decodes one crop with a seek table: assigns MCU rows to lanes, and converts them to RGB. */
#pragma once

#include "decode/baseline/kernels.h"
#include "decode/baseline/lanes.h"
#include "decode/baseline/seek_table.h"

struct crop_task {
    const struct frame *frame;
    const struct frame_codes *codes;
    const struct seek_table *table;
    struct file_part part; /* must contain the crop's rows */
    struct image_rect crop;
    struct row_sink *sink;

    const struct pixel_kernels *kernels;
    struct lanes *lanes; /* initialised for `kernels` */
    uint8_t *scratch;    /* aligned to 64 */
};

/* The size of `scratch` for any crop of up to `width` pixels across. */
size_t crop_scratch_bytes(const struct mcu_grid *grid, uint32_t width);

/* False if the seek table does not match the bytes. Some rows may have been sent by then. */
bool crop_decode(const struct crop_task *task);
