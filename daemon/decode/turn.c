#include "decode/turn.h"

#include <stdbool.h>
#include <string.h>

#include "base/large_buffer.h"
#include "common/util.h"
#include "decode/strip.h"

/* For each orientation: which stored axes are reversed, and whether x and y are then swapped. */
static const struct turn {
    bool reverse_x, reverse_y, swap;
} turns[] = {
    [ORIENTATION_MIRROR] = {.reverse_x = true},
    [ORIENTATION_HALF_TURN] = {.reverse_x = true, .reverse_y = true},
    [ORIENTATION_FLIP] = {.reverse_y = true},
    [ORIENTATION_TRANSPOSE] = {.swap = true},
    [ORIENTATION_TURN_RIGHT] = {.reverse_y = true, .swap = true},
    [ORIENTATION_TRANSVERSE] = {.reverse_x = true, .reverse_y = true, .swap = true},
    [ORIENTATION_TURN_LEFT] = {.reverse_x = true, .swap = true},
};

struct turner {
    struct row_sink sink;
    enum orientation orientation;
    struct image_size size; /* as stored */
    size_t pixel_bytes, filled;
    uint8_t pixels[];
};

struct image_size turned_size(struct image_size stored, enum orientation orientation)
{
    return turns[orientation].swap ? (struct image_size){stored.height, stored.width} : stored;
}

struct image_rect stored_rect(struct image_rect turned, struct image_size stored,
                              enum orientation orientation)
{
    struct turn turn = turns[orientation];
    struct image_rect rect = turned;
    if (turn.swap)
        rect = (struct image_rect){turned.y, turned.x, turned.height, turned.width};
    if (turn.reverse_x)
        rect.x = stored.width - rect.x - rect.width;
    if (turn.reverse_y)
        rect.y = stored.height - rect.y - rect.height;
    return rect;
}

static size_t allocation_for(struct image_size size, size_t pixel_bytes)
{
    return sizeof(struct turner) + (size_t)size.width * size.height * pixel_bytes;
}

size_t turner_bytes(struct image_size turned, size_t pixel_bytes)
{
    return allocation_for(turned, pixel_bytes) + strip_bytes(turned.width * pixel_bytes);
}

static void collect(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct turner *turner = CONTAINER_OF(sink, struct turner, sink);
    size_t row_bytes = turner->size.width * turner->pixel_bytes;
    for (uint32_t i = 0; i < count; i++, turner->filled += row_bytes)
        memcpy(turner->pixels + turner->filled, rows + i * stride, row_bytes);
}

struct turner *turner_new(struct image_rect stored, enum orientation orientation,
                          size_t pixel_bytes)
{
    struct image_size size = {stored.width, stored.height};
    struct turner *turner = large_buffer_new(allocation_for(size, pixel_bytes));
    if (turner)
        *turner = (struct turner){{collect}, orientation, size, .pixel_bytes = pixel_bytes};
    return turner;
}

void turner_free(struct turner *turner)
{
    free(turner);
}

struct row_sink *turner_sink(struct turner *turner)
{
    return &turner->sink;
}

static inline void gather(const uint8_t *in, ptrdiff_t step, ptrdiff_t count, ptrdiff_t size,
                          uint8_t *out)
{
    for (ptrdiff_t x = 0; x < count; x++)
        memcpy(out + x * size, in + x * step, size);
}

/* With a constant size, the compiler makes each copy a plain move. */
static void gather_row(const uint8_t *in, ptrdiff_t step, uint32_t count, size_t pixel_bytes,
                       uint8_t *out)
{
    if (pixel_bytes == 1)
        gather(in, step, count, 1, out);
    else if (pixel_bytes == 2)
        gather(in, step, count, 2, out);
    else if (pixel_bytes == 3)
        gather(in, step, count, 3, out);
    else if (pixel_bytes == 4)
        gather(in, step, count, 4, out);
    else
        gather(in, step, count, (ptrdiff_t)pixel_bytes, out);
}

int turner_send(const struct turner *turner, struct row_sink *sink, struct error *error)
{
    struct turn turn = turns[turner->orientation];
    struct image_size size = turned_size(turner->size, turner->orientation);
    AUTO(strip) struct strip *strip = strip_new(sink, size.width * turner->pixel_bytes, 0);
    if (!strip)
        return fail_no_memory(error);

    ptrdiff_t x_step = (ptrdiff_t)turner->pixel_bytes, y_step = turner->size.width * x_step;
    const uint8_t *corner = turner->pixels;
    if (turn.reverse_x) {
        corner += x_step * (turner->size.width - 1);
        x_step = -x_step;
    }
    if (turn.reverse_y) {
        corner += y_step * (turner->size.height - 1);
        y_step = -y_step;
    }
    ptrdiff_t across = turn.swap ? y_step : x_step, down = turn.swap ? x_step : y_step;
    for (ptrdiff_t y = 0; y < size.height; y++)
        gather_row(corner + y * down, across, size.width, turner->pixel_bytes,
                   strip_add_row(strip));
    strip_flush(strip);
    return 0;
}
