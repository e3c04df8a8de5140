/* Each output row is fill, then one walk through the input, then fill. */
#include "transform/warp/warp.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "common/util.h"
#include "transform/warp/kernels.h"

/* Copies of the edge pixels, for the taps that reach past them. */
#define BORDER 2

/* Pillow's nearest has 16 bits for a coordinate's whole part, and 16 for its fraction. */
#define PILLOW_ONE 65536.0
#define PILLOW_LIMIT 32768.0

#define TIE_DISTANCE 3e-5 /* float32's step at a few hundred pixels */
#define MIN_TIES 3        /* fewer may be chance */

/* Adding this and taking it away rounds a number of up to 2^22 to a whole one, a half to even. */
#define FLOAT_ROUNDER 0x1.8p23F
#define DOUBLE_ROUNDER 0x1.8p52

struct columns_inside {
    uint32_t first, end;
};

struct source {
    const uint8_t *pixels;
    size_t stride;
    double origin; /* what turns a coordinate into a place in `pixels` */
};

static size_t row_bytes(uint64_t width)
{
    return width * IMAGE_CHANNELS;
}

/* Scratch starts with a row of fill. The rest is for a bordered input, or a table of columns. */
static size_t fill_row_bytes(const struct warp *warp)
{
    return align_up(row_bytes(warp->output.width), sizeof(uint32_t));
}

size_t warp_scratch_bytes(const struct warp *warp)
{
    size_t fill = fill_row_bytes(warp);
    if (warp->filter == WARP_NEAREST)
        return fill + warp->output.width * sizeof(uint32_t);
    size_t stride = row_bytes(warp->input.width + 2 * BORDER);
    return fill + stride * (warp->input.height + 2 * BORDER) + IMAGE_ROW_SLACK;
}

static void repeat_pixel(uint8_t *output, const uint8_t *pixel, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(output + row_bytes(i), pixel, IMAGE_CHANNELS);
}

static struct source add_border(const uint8_t *input, struct image_size size, uint8_t *bordered)
{
    size_t bytes = row_bytes(size.width), stride = row_bytes(size.width + 2 * BORDER);
    for (uint32_t y = 0; y < size.height + 2 * BORDER; y++) {
        const uint8_t *from = input + MIN(MAX(y, BORDER) - BORDER, size.height - 1) * bytes;
        uint8_t *to = bordered + y * stride;
        repeat_pixel(to, from, BORDER);
        memcpy(to + row_bytes(BORDER), from, bytes);
        repeat_pixel(to + row_bytes(BORDER) + bytes, from + bytes - IMAGE_CHANNELS, BORDER);
    }
    /* Taps count from pixel centres, and a phase is rounded to the nearest. */
    return (struct source){bordered, stride, BORDER - 0.5 + 0.5 / WEIGHT_ONE};
}

static bool contains(struct image_size size, double x, double y)
{
    return x >= 0 && x < size.width && y >= 0 && y < size.height;
}

static bool is_inside(const struct warp *warp, uint32_t x, uint32_t y)
{
    return contains(warp->input, coordinate_at(&warp->map.x, x + 0.5, y + 0.5),
                    coordinate_at(&warp->map.y, x + 0.5, y + 0.5));
}

/* Drops the columns where the coordinate is well outside [0, bound). */
static void narrow(struct columns_inside *columns, const struct coordinate *coordinate, uint32_t y,
                   double bound)
{
    double start = coordinate_at(coordinate, 0.5, y + 0.5);
    if (coordinate->per_x == 0) {
        if (start < 0 || start >= bound)
            columns->end = columns->first;
        return;
    }
    double at_zero = -start / coordinate->per_x, at_bound = (bound - start) / coordinate->per_x;
    double first = MIN(at_zero, at_bound), end = MAX(at_zero, at_bound) + 2;
    columns->first = (uint32_t)MIN(MAX(first, columns->first), columns->end);
    columns->end = (uint32_t)MIN(MAX(end, columns->first), columns->end);
}

static struct columns_inside columns_inside(const struct warp *warp, uint32_t y)
{
    struct columns_inside columns = {0, warp->output.width};
    narrow(&columns, &warp->map.x, y, warp->input.width);
    narrow(&columns, &warp->map.y, y, warp->input.height);
    while (columns.first < columns.end && !is_inside(warp, columns.first, y))
        columns.first++;
    while (columns.first < columns.end && !is_inside(warp, columns.end - 1, y))
        columns.end--;
    return columns;
}

/* Derives the step from the two ends, which are inside the input, so that no step leaves it. */
static void walk_along(const struct coordinate *coordinate, struct columns_inside columns,
                       uint32_t y, double origin, uint64_t *place, uint64_t *step)
{
    double first = coordinate_at(coordinate, columns.first + 0.5, y + 0.5) + origin;
    double last = coordinate_at(coordinate, columns.end - 0.5, y + 0.5) + origin;
    int64_t from = (int64_t)(first * WALK_ONE), to = (int64_t)(last * WALK_ONE);
    *place = (uint64_t)from;
    *step = (uint64_t)((to - from) / MAX((int64_t)columns.end - columns.first - 1, 1));
}

/* True of translations and horizontal shears. Rounding may have taken one unit off the step. */
static bool follows_a_row(const struct walk *walk)
{
    return walk->step_y == 0 && WALK_ONE - walk->step_x <= 1;
}

static void take_nearest(struct walk walk, uint32_t count, uint8_t *output)
{
    if (walk.step_y == 0 && walk.step_x == WALK_ONE) {
        memcpy(output, walk_pixel(&walk), row_bytes(count));
        return;
    }
    /* One load and one store for each pixel. The next pixel overwrites the fourth byte. */
#pragma GCC unroll 4
    for (uint32_t i = 1; i < count; i++, walk_advance(&walk, 1), output += IMAGE_CHANNELS)
        memcpy(output, walk_pixel(&walk), sizeof(uint32_t));
    memcpy(output, walk_pixel(&walk), IMAGE_CHANNELS);
}

static void interpolate(const struct warp_kernels *kernels, bool cubic, struct walk walk,
                        uint32_t count, uint8_t *output)
{
    int16_t across = phase_of(walk.x), down = phase_of(walk.y);
    if (!follows_a_row(&walk) || (across && down)) {
        (cubic ? kernels->bicubic : kernels->bilinear)(walk, count, output);
    } else if (across || down) {
        size_t spacing = across ? IMAGE_CHANNELS : walk.stride;
        struct tap_weights weights = (cubic ? cubic_weights : linear_weights)(MAX(across, down));
        kernels->shift(walk_pixel(&walk) - spacing, spacing, weights, row_bytes(count), output);
    } else {
        memcpy(output, walk_pixel(&walk), row_bytes(count));
    }
}

static void walk_rows(const struct warp *warp, const struct warp_kernels *kernels,
                      struct source source, const uint8_t *fill_row, uint8_t *output)
{
    uint32_t width = warp->output.width;
    for (uint32_t y = 0; y < warp->output.height; y++, output += row_bytes(width)) {
        struct columns_inside columns = columns_inside(warp, y);
        memcpy(output, fill_row, row_bytes(columns.first));
        memcpy(output + row_bytes(columns.end), fill_row, row_bytes(width - columns.end));
        uint32_t count = columns.end - columns.first;
        if (count == 0)
            continue;
        struct walk walk = {.pixels = source.pixels, .stride = source.stride};
        walk_along(&warp->map.x, columns, y, source.origin, &walk.x, &walk.step_x);
        walk_along(&warp->map.y, columns, y, source.origin, &walk.y, &walk.step_y);
        uint8_t *first = output + row_bytes(columns.first);
        if (warp->filter == WARP_NEAREST)
            take_nearest(walk, count, first);
        else
            interpolate(kernels, warp->filter == WARP_BICUBIC, walk, count, first);
    }
}

/* The columns whose centres come from the input, grown by `margin` pixels or shrunk. */
static struct columns_inside columns_within(const struct warp *warp, uint32_t y, double margin)
{
    struct warp grown = *warp;
    grown.map.x.offset += margin;
    grown.map.y.offset += margin;
    grown.input.width = (uint32_t)(warp->input.width + 2 * margin);
    grown.input.height = (uint32_t)(warp->input.height + 2 * margin);
    return columns_inside(&grown, y);
}

/* The two pixels beside a coordinate. One that lies outside the input has no weight. */
struct neighbours {
    uint32_t index[2];
    float weight[2];
};

static struct neighbours neighbours_of(double coordinate, uint32_t length)
{
    struct neighbours found = {0};
    double first = floor(coordinate - 0.5);
    for (int i = 0; i < 2; i++) {
        if (first + i >= 0 && first + i < length) {
            found.index[i] = (uint32_t)(first + i);
            found.weight[i] = (float)(1 - fabs(coordinate - 0.5 - (first + i)));
        }
    }
    return found;
}

static void fade_pixel(const struct warp *warp, const uint8_t *input, uint32_t x, uint32_t y,
                       uint8_t *output)
{
    struct neighbours across =
        neighbours_of(coordinate_at(&warp->map.x, x + 0.5, y + 0.5), warp->input.width);
    struct neighbours down =
        neighbours_of(coordinate_at(&warp->map.y, x + 0.5, y + 0.5), warp->input.height);
    float coverage = (across.weight[0] + across.weight[1]) * (down.weight[0] + down.weight[1]);
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        float level = warp->edge.zero[channel] * (1 - coverage), fill = warp->fill[channel];
        for (int corner = 0; corner < 4; corner++) {
            uint64_t pixel =
                (uint64_t)down.index[corner / 2] * warp->input.width + across.index[corner % 2];
            level += down.weight[corner / 2] * across.weight[corner % 2] *
                     (float)input[row_bytes(pixel) + channel];
        }
        if (warp->edge.has_fill)
            level = fill + (level - fill) * coverage;
        output[channel] = (uint8_t)(level > 0 ? MIN(level + 0.5F, 255) : 0);
    }
}

/* Rewrites the pixels that map to within half a pixel of the input's edge. */
static void fade_edge(const struct warp *warp, const uint8_t *input, uint8_t *output)
{
    for (uint32_t y = 0; y < warp->output.height; y++, output += row_bytes(warp->output.width)) {
        struct columns_inside outer = columns_within(warp, y, 0.5),
                              inner = columns_within(warp, y, -0.5);
        if (inner.first == inner.end)
            inner.first = inner.end = outer.end;
        for (uint32_t x = outer.first; x < inner.first; x++)
            fade_pixel(warp, input, x, y, output + row_bytes(x));
        for (uint32_t x = inner.end; x < outer.end; x++)
            fade_pixel(warp, input, x, y, output + row_bytes(x));
    }
}

struct interval coordinate_bounds(const struct coordinate *coordinate, struct image_size size)
{
    struct interval bounds = {INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double value =
            coordinate_at(coordinate, corner & 1 ? size.width : 0, corner & 2 ? size.height : 0);
        bounds = (struct interval){MIN(bounds.low, value), MAX(bounds.high, value)};
    }
    return bounds;
}

static bool fits_fixed_point(const struct coordinate *coordinate, struct image_size size)
{
    struct interval bounds = coordinate_bounds(coordinate, size);
    return MAX(-bounds.low, bounds.high) < PILLOW_LIMIT;
}

/* Translations are excluded: fixed point gives the same result for them, and copies whole rows. */
static bool only_scales(const struct affine_map *map)
{
    return map->x.per_y == 0 && map->y.per_x == 0 && (map->x.per_x != 1 || map->y.per_y != 1);
}

static double to_fixed_point(double value)
{
    return floor(value * PILLOW_ONE + 0.5) / PILLOW_ONE;
}

/* Doubles hold these values and their sums exactly. */
static struct coordinate in_fixed_point(struct coordinate exact)
{
    double per_x = to_fixed_point(exact.per_x), per_y = to_fixed_point(exact.per_y);
    double first = to_fixed_point(exact.offset + exact.per_x / 2 + exact.per_y / 2);
    return (struct coordinate){per_x, per_y, first - per_x / 2 - per_y / 2};
}

static void take_columns(const uint8_t *row, const uint32_t *columns, size_t count, uint8_t *output)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count - 1; i++)
        memcpy(output + row_bytes(i), row + columns[i], sizeof(uint32_t));
    memcpy(output + row_bytes(count - 1), row + columns[count - 1], IMAGE_CHANNELS);
}

/*
 * Plain scaling puts many centres exactly between two pixels, so this repeats Pillow's running sums
 * to round the same way. `columns` has space for one offset per output column.
 */
static void scale_nearest(const struct warp *warp, const uint8_t *input, const uint8_t *fill_row,
                          uint32_t *columns, uint8_t *output)
{
    uint32_t width = warp->output.width, first = 0, count = 0;
    double x = warp->map.x.offset + warp->map.x.per_x / 2;
    for (uint32_t i = 0; i < width; i++) {
        if (contains(warp->input, x, 0))
            columns[count++] = (uint32_t)x * IMAGE_CHANNELS;
        else if (count == 0)
            first++;
        x += warp->map.x.per_x;
    }
    double y = warp->map.y.offset + warp->map.y.per_y / 2;
    for (uint32_t row = 0; row < warp->output.height; row++, output += row_bytes(width)) {
        memcpy(output, fill_row, row_bytes(width));
        if (count && contains(warp->input, 0, y))
            take_columns(input + (uint32_t)y * row_bytes(warp->input.width), columns, count,
                         output + row_bytes(first));
        y += warp->map.y.per_y;
    }
}

/* Beyond the range of its fixed point, Pillow keeps running sums too. */
static void sum_up_nearest(const struct warp *warp, const uint8_t *input, uint8_t *output)
{
    const struct affine_map map = warp->map;
    const struct image_size size = warp->input;
    double row_x = map.x.offset + map.x.per_y / 2 + map.x.per_x / 2;
    double row_y = map.y.offset + map.y.per_y / 2 + map.y.per_x / 2;
    for (uint32_t row = 0; row < warp->output.height; row++) {
        double x = row_x, y = row_y;
        for (uint32_t left = warp->output.width; left > 0; left--, output += IMAGE_CHANNELS) {
            const uint8_t *pixel = warp->fill;
            if (contains(size, x, y))
                pixel = input + row_bytes((uint64_t)(uint32_t)y * size.width + (uint32_t)x);
            memcpy(output, pixel, IMAGE_CHANNELS);
            x += map.x.per_x;
            y += map.y.per_x;
        }
        row_x += map.x.per_y;
        row_y += map.y.per_y;
    }
}

/*
 * A tie is an output pixel whose centre comes from the border between two input pixels. Most warps
 * have next to none, but a scale of 0.5 or a quarter turn can have whole rows of them.
 */

static bool is_tie(const struct coordinate *coordinate, uint32_t x, uint32_t y)
{
    double place = coordinate_at(coordinate, x + 0.5, y + 0.5);
    return fabs(place + DOUBLE_ROUNDER - DOUBLE_ROUNDER - place) < TIE_DISTANCE;
}

/* Looks along the diagonal, which crosses every row and every column. */
static bool warp_has_ties(const struct warp *warp)
{
    struct image_size size = warp->output;
    uint32_t ties = 0;
    for (uint32_t i = 0; i < MAX(size.width, size.height) && ties < MIN_TIES; i++) {
        uint32_t x = MIN(i, size.width - 1), y = MIN(i, size.height - 1);
        ties += is_tie(&warp->map.x, x, y) || is_tie(&warp->map.y, x, y);
    }
    return ties == MIN_TIES;
}

/* Takes pixels from the output's middle to torchvision's grid, where the input is from -1 to 1. */
struct grid_axis {
    float per_x, per_y, offset, half_side;
};

static struct grid_axis grid_axis_of(const struct coordinate *coordinate, uint32_t side,
                                     struct image_size output)
{
    double middle = coordinate_at(coordinate, output.width / 2.0, output.height / 2.0);
    float half = (float)side / 2;
    return (struct grid_axis){(float)coordinate->per_x / half, (float)coordinate->per_y / half,
                              (float)(middle - half) / half, half};
}

static float nearest_index(struct grid_axis axis, float x, float y)
{
    float on_grid = x * axis.per_x + y * axis.per_y + axis.offset;
    return (on_grid + 1) * axis.half_side - 0.5F + FLOAT_ROUNDER - FLOAT_ROUNDER;
}

/* A nearest warp in torchvision's float32 arithmetic, whose rounding decides each tie. */
static void warp_nearest_as_tensor(const struct warp *warp, const uint8_t *input, uint8_t *output)
{
    const struct image_size from = warp->input, to = warp->output;
    const struct grid_axis across = grid_axis_of(&warp->map.x, from.width, to),
                           down = grid_axis_of(&warp->map.y, from.height, to);
    float left = (1 - (float)to.width) / 2, top = (1 - (float)to.height) / 2;
    for (uint32_t y = 0; y < to.height; y++) {
        for (uint32_t x = 0; x < to.width; x++, output += IMAGE_CHANNELS) {
            float column = nearest_index(across, left + (float)x, top + (float)y);
            float row = nearest_index(down, left + (float)x, top + (float)y);
            const uint8_t *pixel = warp->fill;
            if (column >= 0 && column < (float)from.width && row >= 0 && row < (float)from.height)
                pixel = input + ((int64_t)row * from.width + (int64_t)column) * IMAGE_CHANNELS;
            memcpy(output, pixel, IMAGE_CHANNELS);
        }
    }
}

void warp_run(const struct warp *warp, const struct warp_kernels *kernels, const uint8_t *input,
              uint8_t *output, uint8_t *scratch)
{
    repeat_pixel(scratch, warp->fill, warp->output.width);
    void *rest = scratch + fill_row_bytes(warp);
    if (warp->filter != WARP_NEAREST) {
        walk_rows(warp, kernels, add_border(input, warp->input, rest), scratch, output);
        if (warp->edge.fades)
            fade_edge(warp, input, output);
    } else if (warp->on_tensor && warp_has_ties(warp)) {
        warp_nearest_as_tensor(warp, input, output);
    } else if (only_scales(&warp->map)) {
        scale_nearest(warp, input, scratch, rest, output);
    } else if (fits_fixed_point(&warp->map.x, warp->output) &&
               fits_fixed_point(&warp->map.y, warp->output)) {
        struct warp rounded = *warp;
        rounded.map = (struct affine_map){in_fixed_point(warp->map.x), in_fixed_point(warp->map.y)};
        struct source source = {input, row_bytes(warp->input.width), 0};
        walk_rows(&rounded, kernels, source, scratch, output);
    } else {
        sum_up_nearest(warp, input, output);
    }
}
