/*
 * Within a row, each pixel depends on the one before, so a vector instead holds one byte of each of
 * 16 rows. Every row lags a pixel behind the row above, whose bytes are then ready when it needs
 * them. The vectors are the compiler's, and become SSE2 or NEON.
 */
#include "decode/png_filter.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"

enum filter {
    FILTER_NONE,
    FILTER_SUB,
    FILTER_UP,
    FILTER_AVERAGE,
    FILTER_PAETH,
    FILTERS
};

#define LANES 16
#define MAX_PIXEL_BYTES 8

typedef uint8_t lanes __attribute__((vector_size(LANES)));

#if __has_builtin(__builtin_shufflevector)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (lanes){__VA_ARGS__})
#endif

static inline lanes load(const uint8_t *bytes)
{
    lanes vector;
    memcpy(&vector, bytes, LANES);
    return vector;
}

/* C has no operators for these two, but compilers make one instruction of each loop. */
static inline lanes lesser(lanes a, lanes b)
{
    lanes result;
    for (int i = 0; i < LANES; i++)
        result[i] = a[i] < b[i] ? a[i] : b[i];
    return result;
}

static inline lanes greater(lanes a, lanes b)
{
    lanes result;
    for (int i = 0; i < LANES; i++)
        result[i] = a[i] > b[i] ? a[i] : b[i];
    return result;
}

static inline lanes choose(lanes mask, lanes if_set, lanes otherwise)
{
    return (mask & if_set) | (~mask & otherwise);
}

/*
 * Paeth picks the neighbour that is nearest to left + up - corner. That is the corner if it lies in
 * the middle third between the other two, and otherwise the one further from it. So 8 bits suffice.
 */
static inline lanes paeth(lanes left, lanes up, lanes corner)
{
    lanes low = lesser(left, up), high = greater(left, up);
    lanes middle = lesser(greater(corner, low), high), below = middle - low, above = high - middle;
    return choose((lanes)(below <= above >> 1), high,
                  choose((lanes)(above <= below >> 1), low, corner));
}

static inline void transpose(lanes tile[LANES])
{
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++) {
        lanes mixed[LANES];
#pragma GCC unroll 8
        for (size_t i = 0; i < LANES / 2; i++) {
            lanes a = tile[i], b = tile[i + LANES / 2];
            mixed[2 * i] = SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            mixed[2 * i + 1] =
                SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES; i++)
            tile[i] = mixed[i];
    }
}

/* Copies of up to 16 rows, each shifted a pixel further right, with zeros to the left. */
struct band {
    uint8_t *rows, *row_above;
    size_t stride, pixel_bytes;
    lanes filters;
};

static size_t band_stride(size_t size)
{
    return align_up(size + (size_t)(LANES - 1) * MAX_PIXEL_BYTES, LANES);
}

size_t png_unfilter_scratch_bytes(size_t row_bytes)
{
    return (LANES + 1) * band_stride(row_bytes);
}

static inline lanes predict(lanes filters, lanes left, lanes up, lanes corner)
{
    lanes average = (left & up) + ((left ^ up) >> 1);
    return ((lanes)(filters == FILTER_SUB) & left) | ((lanes)(filters == FILTER_UP) & up) |
           ((lanes)(filters == FILTER_AVERAGE) & average) |
           ((lanes)(filters == FILTER_PAETH) & paeth(left, up, corner));
}

static void unfilter_band(struct band band, size_t size)
{
    /* For each of a tile's columns, after the last few of the tile before: it, and the bytes above.
     */
    lanes columns[MAX_PIXEL_BYTES + LANES] = {0}, ups[MAX_PIXEL_BYTES + LANES] = {0};
    lanes *tile = columns + MAX_PIXEL_BYTES, *tile_ups = ups + MAX_PIXEL_BYTES;
    const lanes *lefts = tile - band.pixel_bytes, *corners = tile_ups - band.pixel_bytes;
    for (size_t x = 0; x < size + (LANES - 1) * band.pixel_bytes; x += LANES) {
        for (size_t row = 0; row < LANES; row++)
            tile[row] = load(band.rows + row * band.stride + x);
        transpose(tile);
        for (size_t i = 0; i < LANES; i++) {
            lanes up = SHUFFLE((lanes){0}, lefts[i], 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,
                               27, 28, 29, 30) |
                       (lanes){band.row_above[x + i]};
            tile[i] += predict(band.filters, lefts[i], up, corners[i]);
            tile_ups[i] = up;
        }
        memcpy(columns, columns + LANES, MAX_PIXEL_BYTES * sizeof(lanes));
        memcpy(ups, ups + LANES, MAX_PIXEL_BYTES * sizeof(lanes));
        transpose(tile);
        for (size_t row = 0; row < LANES; row++)
            memcpy(band.rows + row * band.stride + x, &tile[row], LANES);
    }
}

static enum filter filter_of(const struct png_rows *rows, uint32_t y)
{
    return png_row(rows, y)[-1];
}

/* The zeros to the left of the rows stay zeros, and what lies to their right affects nothing. */
static void unfilter_rows(const struct png_rows *rows, uint32_t y, uint32_t count, size_t size,
                          struct band band)
{
    size_t step = band.stride + band.pixel_bytes;
    if (y > 0)
        memcpy(band.row_above, png_row(rows, y - 1), size);
    for (uint32_t i = 0; i < count; i++) {
        band.filters[i] = filter_of(rows, y + i);
        memcpy(band.rows + i * step, png_row(rows, y + i), size);
    }
    unfilter_band(band, size);
    for (uint32_t i = 0; i < count; i++)
        memcpy(png_row(rows, y + i), band.rows + i * step, size);
}

static void add_row_above(uint8_t *row, const uint8_t *above, size_t size)
{
    size_t x = 0;
    for (; x + LANES <= size; x += LANES) {
        lanes sum = load(row + x) + load(above + x);
        memcpy(row + x, &sum, LANES);
    }
    for (; x < size; x++)
        row[x] += above[x];
}

bool png_filters_are_valid(const struct png_rows *rows, uint32_t count)
{
    for (uint32_t y = 0; y < count; y++) {
        if (filter_of(rows, y) >= FILTERS)
            return false;
    }
    return true;
}

bool png_unfilter(const struct png_rows *rows, uint32_t first, uint32_t end, size_t size)
{
    AUTO_FREE uint8_t *scratch = calloc(1, png_unfilter_scratch_bytes(size));
    if (!scratch)
        return false;
    size_t stride = band_stride(size);
    struct band band = {scratch + stride, scratch, stride, .pixel_bytes = rows->pixel_bytes};
    uint32_t y = first;
    while (y > 0 && filter_of(rows, y) > FILTER_SUB)
        y--;
    while (y < end) {
        enum filter filter = filter_of(rows, y);
        bool needs_band = filter != FILTER_NONE && filter != FILTER_UP;
        uint32_t count = needs_band ? MIN(end - y, LANES) : 1;
        if (needs_band)
            unfilter_rows(rows, y, count, size, band);
        else if (filter == FILTER_UP && y > 0)
            add_row_above(png_row(rows, y), png_row(rows, y - 1), size);
        y += count;
    }
    return true;
}
