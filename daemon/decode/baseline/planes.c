#include "decode/baseline/planes.h"

#define CACHE_LINE 64

/* The RGB buffer fits in L1 cache, and holds pairs of rows, as the sink prefers. */
#define RGB_BYTES (12 * KIB)
#define MAX_RGB_PAIRS 8

/* An odd number of cache lines, so that a column does not crowd into a few sets of the cache. */
static size_t spread_stride(size_t bytes)
{
    return align_up(bytes, CACHE_LINE) | CACHE_LINE;
}

/* Chroma planes of half the width lie side by side. */
static void place_samples(struct planes *planes, struct arena *arena)
{
    const struct mcu_grid *grid = planes->grid;
    size_t plane_width = CACHE_LINE + align_up(planes->mcus.width * BLOCK_SIDE + 1, CACHE_LINE);
    planes->stride = spread_stride(plane_width * grid->across);
    size_t block_bytes = BLOCK_SIDE * planes->stride;
    planes->starts[0] = CACHE_LINE;
    planes->starts[1] = CACHE_LINE + grid->down * block_bytes;
    planes->starts[2] = planes->starts[1] + (grid->across == 2 ? plane_width : block_bytes);
    planes->row_bytes = (grid->down + (grid->components - 1) / grid->across) * block_bytes;
    planes->samples = arena_take(arena, PLANE_ROWS * planes->row_bytes + KERNEL_SLACK, 1);
}

void planes_place(struct planes *planes, const struct mcu_grid *grid, struct image_rect crop,
                  struct arena *arena)
{
    *planes = (struct planes){.grid = grid, .crop = crop, .mcus = grid_mcus_for(grid, crop)};
    planes->filled_up_to = planes->mcus.y;
    planes->next_line = crop.y;
    place_samples(planes, arena);

    /* What a kernel writes past a row's end falls on the next row, which is written later. */
    planes->rgb_stride = align_up((crop.width + 1) * IMAGE_CHANNELS, CACHE_LINE);
    size_t pair_bytes = 2 * planes->rgb_stride, rgb_bytes = MAX(RGB_BYTES, pair_bytes);
    planes->rgb_capacity = 2 * (uint32_t)MIN(rgb_bytes / pair_bytes, MAX_RGB_PAIRS);
    planes->rgb = arena_take(arena, rgb_bytes + KERNEL_SLACK, 1);
}

/* The start of a line of one plane, given in that plane's own lines from the top of the image. */
static const uint8_t *line_of(const struct planes *planes, uint32_t component, uint32_t line)
{
    uint32_t shift = component == 0 ? 2 + planes->grid->down : 3;
    return planes_row(planes, line >> shift) + planes->starts[component] +
           (line & ((1 << shift) - 1)) * planes->stride;
}

/* Upsampling starts at an even pixel. */
static uint32_t extra_left(const struct planes *planes)
{
    return planes->crop.x & (planes->grid->across - 1);
}

static void convert_line(const struct planes *planes, uint32_t y, uint8_t *rgb)
{
    const struct mcu_grid *grid = planes->grid;
    size_t x = planes->crop.x - extra_left(planes) - planes->mcus.x * mcu_width(grid);
    size_t width = planes->crop.width + extra_left(planes);
    struct sample_row row = {.luma = line_of(planes, 0, y) + x};
    if (grid->components == 1) {
        planes->kernels->grey(row.luma, width, rgb);
        return;
    }
    uint32_t near = y >> (grid->down - 1);
    uint32_t far = y % 2 ? MIN(near + 1, (grid->height - 1U) / 2) : near - (near > 0);
    x >>= grid->across - 1;
    for (uint32_t c = 0; c < 2; c++) {
        row.chroma[c] = line_of(planes, 1 + c, near) + x;
        row.far_chroma[c] = grid->down == 2 ? line_of(planes, 1 + c, far) + x : NULL;
    }
    (grid->across == 2 ? planes->kernels->half_chroma : planes->kernels->full_chroma)(&row, width,
                                                                                      rgb);
}

static void send_lines(struct planes *planes, uint32_t end)
{
    uint32_t crop_end = planes->crop.y + planes->crop.height;
    while (planes->next_line < MIN(end, crop_end)) {
        convert_line(planes, planes->next_line++,
                     planes->rgb + planes->rgb_count++ * planes->rgb_stride);
        if (planes->rgb_count < planes->rgb_capacity && planes->next_line < crop_end)
            continue;
        planes->sink->put(planes->sink, planes->rgb + extra_left(planes) * IMAGE_CHANNELS,
                          planes->rgb_stride, planes->rgb_count);
        planes->rgb_count = 0;
    }
}

/* At 4:2:0, the lines on each side of a border between rows of MCUs need both rows. */
static bool has_room_for(const struct planes *planes, uint32_t row)
{
    uint32_t reach = MIN(planes->grid->down - 1U, planes->next_line);
    return row < (planes->next_line - reach) / mcu_height(planes->grid) + PLANE_ROWS;
}

/* Sends lines as late as possible, so that the sink evicts the lanes' tables less often. */
bool planes_make_room(struct planes *planes, uint32_t row)
{
    if (!has_room_for(planes, row) && planes->filled_up_to > planes->mcus.y)
        send_lines(planes,
                   planes->filled_up_to * mcu_height(planes->grid) + 1 - planes->grid->down);
    return has_room_for(planes, row);
}

/* Repeats the edge chroma samples, which upsampling uses as their own neighbours. */
static void repeat_edges(const struct planes *planes, uint32_t row)
{
    size_t to_edge = (planes->grid->width + 1) / 2 - planes->mcus.x * BLOCK_SIDE;
    size_t end = MIN(to_edge, planes->mcus.width * BLOCK_SIDE);
    for (size_t c = 1; c < MAX_PLANES; c++) {
        uint8_t *line = planes_row(planes, row) + planes->starts[c];
        for (size_t i = 0; i < BLOCK_SIDE; i++, line += planes->stride) {
            line[-1] = line[0];
            line[end] = line[end - 1];
        }
    }
}

void planes_mark_filled(struct planes *planes, uint32_t row)
{
    if (planes->grid->across == 2)
        repeat_edges(planes, row);
    planes->is_filled[row % PLANE_ROWS] = true;
    while (planes->is_filled[planes->filled_up_to % PLANE_ROWS])
        planes->is_filled[planes->filled_up_to++ % PLANE_ROWS] = false;
    if (planes->filled_up_to == planes->mcus.y + planes->mcus.height)
        send_lines(planes, UINT32_MAX);
}
