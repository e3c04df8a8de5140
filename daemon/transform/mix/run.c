/*
 * Mixes in place, a tile at a time. Rows form cycles, in which each row reads the next row before
 * that row is changed. Only the first row's tile has to be saved, for the last row to read.
 */
#include <stdalign.h>
#include <string.h>

#include "common/util.h"
#include "transform/mix/blend.h"
#include "transform/mix/mixer.h"

/* Long enough for hardware prefetch, and short enough to stay in cache for its second use. */
#define TILE_BYTES (32 * KIB)

static void (*blend_values)(struct blend, void *, const void *, size_t) = blend_scalar;

void mixer_select_kernels(enum simd_level level)
{
#ifdef __x86_64__
    blend_values = level >= SIMD_AVX2 ? blend_avx2 : blend_scalar;
#endif
}

struct cycle {
    uint32_t first, count;
    int64_t step;
    struct row_mix mix, last_mix;
};

/* The same byte range in every row of one field. */
struct tile {
    const struct mixed_images *images; /* NULL for labels */
    enum dtype dtype;
    size_t start, end;
};

static void copy_box(struct tile tile, struct image_rect box, uint8_t *to, const uint8_t *from)
{
    struct image_size size = tile.images->size;
    size_t pixel = dtype_size(tile.dtype) * (tile.images->interleaved ? tile.images->channels : 1);
    size_t line_bytes = size.width * pixel;
    for (size_t line = tile.start / line_bytes; line * line_bytes < tile.end; line++) {
        size_t left = line * line_bytes + box.x * pixel, y = line % size.height;
        size_t start = MAX(left, tile.start), end = MIN(left + box.width * pixel, tile.end);
        if (y >= box.y && y - box.y < box.height && start < end)
            memcpy(to + (start - tile.start), from + (start - tile.start), end - start);
    }
}

static void take(struct tile tile, const struct row_mix *mix, uint8_t *own, const uint8_t *other)
{
    struct blend blend = {tile.dtype, (float)mix->own_share, (float)(1 - mix->own_share)};
    if (tile.images && mix->takes_box)
        copy_box(tile, mix->box, own, other);
    else if (mix->own_share < 1)
        blend_values(blend, own, other, (tile.end - tile.start) / dtype_size(tile.dtype));
}

/* Copies as much as take() will read. */
static void save(struct tile tile, const struct row_mix *mix, uint8_t *saved, const uint8_t *row)
{
    if (tile.images && mix->takes_box)
        copy_box(tile, mix->box, saved, row);
    else if (mix->own_share < 1)
        memcpy(saved, row, tile.end - tile.start);
}

static void mix_field(const struct cycle *cycle, struct tile tile, uint8_t *rows, size_t row_bytes)
{
    alignas(64) uint8_t saved[TILE_BYTES];
    ptrdiff_t step = cycle->step * (ptrdiff_t)row_bytes;
    for (; tile.start < row_bytes; tile.start = tile.end) {
        tile.end = MIN(tile.start + TILE_BYTES, row_bytes);
        uint8_t *row = rows + cycle->first * row_bytes + tile.start;
        save(tile, &cycle->last_mix, saved, row);
        for (uint32_t i = 1; i < cycle->count; i++, row += step)
            take(tile, &cycle->mix, row, row + step);
        take(tile, &cycle->last_mix, row, saved);
    }
}

static void mix_cycle(const struct mixed_batch *batch, struct cycle cycle)
{
    for (size_t i = 0; i < batch->image_count; i++) {
        const struct mixed_images *images = &batch->images[i];
        size_t values = (size_t)images->size.width * images->size.height * images->channels;
        mix_field(&cycle, (struct tile){images, .dtype = images->dtype}, images->pixels,
                  values * dtype_size(images->dtype));
    }
    mix_field(&cycle, (struct tile){.dtype = DTYPE_FLOAT32}, (uint8_t *)batch->labels,
              batch->classes * sizeof(float));
}

static struct row_mix draw_at(const struct mixer *mixer, const struct mixed_batch *batch,
                              uint32_t row)
{
    struct draw_key key = batch->key;
    key.position += (uint64_t)row * batch->stride;
    return mixer_draw(mixer, key, batch->images[0].size);
}

static void smooth_labels(const struct mixer *mixer, const struct mixed_batch *batch)
{
    float kept = (float)(1 - mixer->smoothing);
    float least = (float)(mixer->smoothing / (mixer->needs.multi_label ? 2 : batch->classes));
    for (size_t i = 0; i < (size_t)batch->rows * batch->classes; i++)
        batch->labels[i] = batch->labels[i] * kept + least;
}

void mixer_run(const struct mixer *mixer, const struct mixed_batch *batch)
{
    if (mixer->smoothing > 0)
        smooth_labels(mixer, batch);
    uint32_t rows = batch->mixed_rows;
    if (rows < 2)
        return;
    struct row_mix mix = draw_at(mixer, batch, 0);
    if (mixer->pairing == PAIRING_PREVIOUS_ROW) {
        mix_cycle(batch, (struct cycle){rows - 1, rows, -1, mix, mix});
        return;
    }
    for (uint32_t row = 0, partner = rows - 1; row < partner; row++, partner--) {
        if (mixer->pairing != PAIRING_REVERSED_BATCH)
            mix = draw_at(mixer, batch, row);
        struct row_mix back =
            mixer->pairing == PAIRING_REVERSED_ROW ? draw_at(mixer, batch, partner) : mix;
        mix_cycle(batch, (struct cycle){row, 2, partner - row, mix, back});
    }
}
