#include "decode/baseline/crop.h"

#include <assert.h>

#include "decode/baseline/planes.h"

static_assert(PIECE_BLOCKS % QUANTISER_BLOCKS == 0, "a piece is whole MCUs and whole groups");

/* A lane's progress along its row. */
struct cursor {
    uint32_t row, column; /* of the first MCU of its piece */
    uint32_t piece_mcus;
    uint16_t dc[MAX_PLANES];
};

struct decoding {
    struct crop_task task;
    struct planes planes;
    struct cursor cursors[LANES];
    uint32_t next_row, end_row, end_column;

    uint32_t mcu_blocks, max_piece_mcus;
    /* For each block of a piece that starts at the crop's left edge: its offset in planes_row(). */
    int32_t starts[PIECE_BLOCKS];
    int32_t steps[PIECE_BLOCKS]; /* in samples, from one MCU to the next */
    _Alignas(64) int16_t quantisers[QUANTISER_BLOCKS * BLOCK_VALUES];
};

size_t crop_scratch_bytes(const struct mcu_grid *grid, uint32_t width)
{
    /* The worst case: a crop that is not aligned to MCUs. */
    struct image_rect widest = {0, 0, MIN(width + mcu_width(grid) + 1, grid->width), 1};
    struct arena arena = {0};
    planes_place(&(struct planes){0}, grid, widest, &arena);
    return arena.used;
}

static void place_blocks(struct decoding *decoding)
{
    const struct mcu_grid *grid = &decoding->task.frame->grid;
    const struct planes *planes = &decoding->planes;
    decoding->mcu_blocks = mcu_blocks(grid);
    decoding->max_piece_mcus = PIECE_BLOCKS / decoding->mcu_blocks;
    for (uint32_t block = 0; block < PIECE_BLOCKS; block++) {
        uint32_t mcu = block / decoding->mcu_blocks, within = block % decoding->mcu_blocks;
        uint32_t component = mcu_component(grid, within);
        size_t step = component == 0 ? mcu_width(grid) : BLOCK_SIDE;
        size_t in_mcu =
            component == 0 ? (within / 2 * planes->stride + within % 2) * BLOCK_SIDE : 0;
        decoding->starts[block] = (int32_t)(planes->starts[component] + mcu * step + in_mcu);
        decoding->steps[block] = (int32_t)step;
    }
}

static void lay_out_quantisers(struct decoding *decoding)
{
    const struct crop_task *task = &decoding->task;
    for (uint32_t block = 0; block < QUANTISER_BLOCKS; block++) {
        uint32_t component = mcu_component(&task->frame->grid, block % decoding->mcu_blocks);
        const uint8_t *quantiser = task->frame->components[component].quantiser;
        const uint16_t *places = lanes_places(task->lanes, block);
        for (size_t i = 0; i < BLOCK_VALUES; i++)
            decoding->quantisers[places[i]] = quantiser[i];
    }
}

/* MCUs since the last restart marker, or since the start. */
static uint32_t into_interval(const struct frame *frame, const struct cursor *cursor,
                              uint32_t *intervals_done)
{
    uint32_t index = cursor->row * grid_columns(&frame->grid) + cursor->column;
    *intervals_done = index / frame->restart_interval;
    return index % frame->restart_interval;
}

static uint32_t first_block_of(const struct decoding *decoding, const struct cursor *cursor)
{
    return PIECE_BLOCKS - cursor->piece_mcus * decoding->mcu_blocks;
}

static void start_piece(const struct decoding *decoding, struct lane *lane, struct cursor *cursor)
{
    const struct frame *frame = decoding->task.frame;
    cursor->piece_mcus = MIN(decoding->end_column - cursor->column, decoding->max_piece_mcus);
    if (frame->restart_interval) {
        uint32_t left = frame->restart_interval - into_interval(frame, cursor, &(uint32_t){0});
        cursor->piece_mcus = MIN(cursor->piece_mcus, left);
    }
    lane_start(lane, first_block_of(decoding, cursor));
}

static void start_row(struct decoding *decoding, struct lane *lane, struct cursor *cursor)
{
    const struct seek_table *table = decoding->task.table;
    const struct file_part *part = &decoding->task.part;
    uint32_t row = decoding->next_row++, left = decoding->planes.mcus.x;
    *cursor = (struct cursor){row, .column = left - left % table->spacing};
    struct seek_point point = seek_table_point(table, row, cursor->column);
    memcpy(cursor->dc, point.dc, sizeof(cursor->dc));
    uint32_t end = MAX(seek_table_end_of(table, row, decoding->end_column), point.offset);
    window_open(&lane->window, part->data + (point.offset - part->span.offset),
                part->data + (end - part->span.offset), point.bit);
    start_piece(decoding, lane, cursor);
}

static void start_rows(struct decoding *decoding)
{
    for (size_t i = 0; i < LANES && decoding->next_row < decoding->end_row; i++) {
        struct lane *lane = &decoding->task.lanes->lanes[i];
        if (!lane->is_busy && planes_make_room(&decoding->planes, decoding->next_row))
            start_row(decoding, lane, &decoding->cursors[i]);
    }
}

static inline uint16_t add_dc(const struct lanes *lanes, struct lane *lane, uint32_t block,
                              uint16_t before)
{
    return lane->coefficients[*lanes_places(lanes, block)] += before;
}

/* Converts the piece's DC differences to absolute values. */
static void add_up_dc(const struct decoding *decoding, struct lane *lane, struct cursor *cursor)
{
    const struct lanes *lanes = decoding->task.lanes;
    const struct mcu_grid grid = decoding->task.frame->grid;
    uint16_t luma = cursor->dc[0], cb = cursor->dc[1], cr = cursor->dc[2];
    for (uint32_t block = first_block_of(decoding, cursor); block < PIECE_BLOCKS;) {
        for (uint32_t end = block + grid.across * grid.down; block < end; block++)
            luma = add_dc(lanes, lane, block, luma);
        if (grid.components > 1) {
            cb = add_dc(lanes, lane, block++, cb);
            cr = add_dc(lanes, lane, block++, cr);
        }
    }
    memcpy(cursor->dc, (uint16_t[]){luma, cb, cr}, sizeof(cursor->dc));
}

/* Runs the inverse DCT on the piece's blocks under the crop, and zeroes all its coefficients. */
static void finish_piece(const struct decoding *decoding, struct lane *lane, struct cursor *cursor)
{
    const struct pixel_kernels *kernels = decoding->task.kernels;
    uint32_t first = first_block_of(decoding, cursor), group_mask = kernels->group_blocks - 1;
    add_up_dc(decoding, lane, cursor);
    cursor->column += cursor->piece_mcus;

    /* In MCUs from the crop's left edge. Negative where the piece is left of the crop. */
    int32_t end = (int32_t)(cursor->column - decoding->planes.mcus.x);
    int32_t start = end - (int32_t)decoding->max_piece_mcus, targets[PIECE_BLOCKS];
    for (size_t i = 0; i < PIECE_BLOCKS; i++)
        targets[i] = decoding->starts[i] + start * decoding->steps[i];
    uint32_t wanted =
        PIECE_BLOCKS - MIN((uint32_t)MAX(end, 0), cursor->piece_mcus) * decoding->mcu_blocks;
    for (; wanted & group_mask; wanted--)
        targets[wanted - 1] = 0; /* the spare columns */
    first &= ~group_mask;
    if (first < wanted)
        memset(lane->coefficients + first * BLOCK_VALUES, 0,
               (wanted - first) * BLOCK_VALUES * sizeof(*lane->coefficients));
    struct block_targets output = {planes_row(&decoding->planes, cursor->row),
                                   decoding->planes.stride, targets};
    kernels->inverse_dct((int16_t *)lane->coefficients, decoding->quantisers, wanted, PIECE_BLOCKS,
                         &output);
}

static bool pass_any_restart(const struct frame *frame, struct lane *lane, struct cursor *cursor)
{
    uint32_t intervals_done;
    if (!frame->restart_interval || into_interval(frame, cursor, &intervals_done) != 0)
        return true;
    memset(cursor->dc, 0, sizeof(cursor->dc));
    window_fill(&lane->window);
    return window_pass_marker(&lane->window, restart_marker(intervals_done));
}

static bool run(struct decoding *decoding)
{
    struct lanes *lanes = decoding->task.lanes;
    start_rows(decoding);
    while (decoding->planes.filled_up_to < decoding->end_row) {
        struct lane *lane = lanes_run(lanes);
        if (!lane)
            return false;
        struct cursor *cursor = &decoding->cursors[lane - lanes->lanes];
        finish_piece(decoding, lane, cursor);
        if (cursor->column == decoding->end_column) {
            planes_mark_filled(&decoding->planes, cursor->row);
            start_rows(decoding);
        } else if (pass_any_restart(decoding->task.frame, lane, cursor)) {
            start_piece(decoding, lane, cursor);
        } else {
            return false;
        }
    }
    return true;
}

bool crop_decode(const struct crop_task *task)
{
    struct decoding decoding;
    decoding.task = *task;
    struct planes *planes = &decoding.planes;
    planes_place(planes, &task->frame->grid, task->crop, &(struct arena){.block = task->scratch});
    planes->kernels = task->kernels;
    planes->sink = task->sink;
    decoding.next_row = planes->mcus.y;
    decoding.end_row = planes->mcus.y + planes->mcus.height;
    decoding.end_column = planes->mcus.x + planes->mcus.width;
    place_blocks(&decoding);
    lay_out_quantisers(&decoding);
    lanes_prepare(task->lanes, task->frame, task->codes);
    return run(&decoding);
}
