#include "decode/strip.h"

#include "common/util.h"

#define MAX_ROWS 16
/* Fewer rows where they are wide: the strip stays in cache, and under malloc's mmap threshold. */
#define MAX_BYTES (120 * KIB)
#define CACHE_LINE 64

struct strip {
    struct row_sink *sink;
    size_t stride, first_byte;
    uint32_t count, capacity;
    uint8_t *rows;
    uint8_t memory[];
};

static size_t allocation_for(size_t row_bytes)
{
    return sizeof(struct strip) + 2 * CACHE_LINE + row_bytes + IMAGE_ROW_SLACK;
}

size_t strip_bytes(size_t row_bytes)
{
    return allocation_for(MAX(align_up(row_bytes, CACHE_LINE), MAX_BYTES));
}

struct strip *strip_new(struct row_sink *sink, size_t row_bytes, size_t first_byte)
{
    size_t stride = align_up(row_bytes, CACHE_LINE);
    uint32_t capacity = MAX(1, MIN(MAX_ROWS, MAX_BYTES / stride));
    struct strip *strip = malloc(allocation_for(stride * capacity));
    if (!strip)
        return NULL;
    /*
     * Misaligned on purpose. libjpeg-turbo writes aligned rows with non-temporal stores, and the
     * sink would have to fetch them back from main memory.
     */
    size_t padding = CACHE_LINE - (uintptr_t)strip->memory % CACHE_LINE + 8;
    *strip = (struct strip){
        .sink = sink,
        .stride = stride,
        .first_byte = first_byte,
        .capacity = capacity,
        .rows = strip->memory + padding,
    };
    return strip;
}

void strip_free(struct strip *strip)
{
    free(strip);
}

uint8_t *strip_add_row(struct strip *strip)
{
    if (strip->count == strip->capacity)
        strip_flush(strip);
    return strip->rows + strip->count++ * strip->stride;
}

void strip_flush(struct strip *strip)
{
    if (strip->count > 0)
        strip->sink->put(strip->sink, strip->rows + strip->first_byte, strip->stride, strip->count);
    strip->count = 0;
}
