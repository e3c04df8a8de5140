#include "transform/resampler.h"

#include <assert.h>
#include <string.h>

#include "transform/columns.h"

#define NO_ROW UINT32_MAX

struct image_rect resampler_plan(struct resampler *resampler, const struct pass *pass)
{
    resampler->pass = pass;
    taps_plan(&resampler->x, pass, &pass->x);
    taps_plan(&resampler->y, pass, &pass->y);
    struct span x = resampler->x.needed, y = resampler->y.needed;
    return (struct image_rect){x.start, y.start, x.length, y.length};
}

static size_t input_row_bytes(const struct resampler *resampler)
{
    return (size_t)resampler->x.needed.length * IMAGE_CHANNELS;
}

static size_t ring_values(const struct resampler *resampler)
{
    return resampler->ring_size * resampler->ring_stride;
}

void resampler_place(struct resampler *resampler, const struct format *format, struct arena *arena)
{
    taps_place(&resampler->x, arena);
    taps_place(&resampler->y, arena);
    columns_place(&resampler->columns, &resampler->x, format->interleaved, arena);

    resampler->ring_size = resampler->y.width / 2 + 1;
    resampler->ring_stride = columns_plane_length(&resampler->columns) * IMAGE_CHANNELS;
    resampler->ring = arena_take(arena, ring_values(resampler) + GROUP_VALUES, sizeof(struct pair));
    resampler->slots = arena_take(arena, 2 * resampler->ring_size, sizeof(struct pair *));
    resampler->held_row = arena_take(arena, input_row_bytes(resampler) + IMAGE_ROW_SLACK, 1);
    resampler->first_output = arena_take(arena, resampler->y.shown.length, sizeof(uint32_t));
    resampler->next_output = arena_take(arena, resampler->pass->y.length, sizeof(uint32_t));
}

static struct pair *ring_slot(const struct resampler *resampler, uint32_t row_pair)
{
    return resampler->ring + row_pair % resampler->ring_size * resampler->ring_stride;
}

static struct span unfilled(const struct pass *pass, const struct axis *axis)
{
    if (pass->padding.mode == PADDING_CONSTANT)
        return axis_unpadded(axis);
    return (struct span){0, axis->length};
}

static void link_output_rows(struct resampler *resampler)
{
    const struct pass *pass = resampler->pass;
    for (uint32_t entry = 0; entry < resampler->y.shown.length; entry++)
        resampler->first_output[entry] = NO_ROW;
    for (uint32_t i = 0; i < resampler->unpadded_rows.length; i++) {
        uint32_t row = resampler->unpadded_rows.start + i;
        uint32_t shown = axis_resized_index(&pass->y, pass->padding.mode, row);
        uint32_t entry = taps_entry(&resampler->y, shown);
        resampler->next_output[row] = resampler->first_output[entry];
        resampler->first_output[entry] = row;
    }
}

static size_t run_length(const struct pass *pass, const struct format *format)
{
    return (size_t)pass->x.length * (format->interleaved ? IMAGE_CHANNELS : 1);
}

static bool can_bypass_cache(const struct pass *pass, struct target target)
{
    size_t run_bytes = run_length(pass, target.format) * dtype_size(target.format->dtype);
    return !target.read_soon && ((uintptr_t)target.pixels | run_bytes) % STREAM_ALIGNMENT == 0;
}

void resampler_begin(struct resampler *resampler, const struct kernels *kernels,
                     struct target target)
{
    const struct pass *pass = resampler->pass;
    resampler->kernels = kernels;
    resampler->target = target;
    resampler->bypass_cache = can_bypass_cache(pass, target);
    resampler->unpadded_columns = unfilled(pass, &pass->x);
    resampler->unpadded_rows = unfilled(pass, &pass->y);
    resampler->rows_in = resampler->entries_out = 0;
    resampler->copies = kernels->copy && pass_only_crops(pass);
    if (resampler->copies)
        return;

    taps_compute(&resampler->x);
    taps_compute(&resampler->y);
    columns_compute(&resampler->columns, &resampler->x, pass->padding.mode);
    link_output_rows(resampler);
    for (uint32_t i = 0; i < 2 * resampler->ring_size; i++)
        resampler->slots[i] = ring_slot(resampler, i);
}

static size_t plane_count(const struct format *format)
{
    return format->interleaved ? 1 : format->channels;
}

static inline struct run run_of(const struct resampler *resampler, size_t plane, uint32_t row)
{
    const struct format *format = resampler->target.format;
    size_t length = run_length(resampler->pass, format);
    size_t index = (plane * resampler->pass->y.length + row) * length;
    return (struct run){
        .length = length,
        .affine = &format->affines[plane],
        .output = (uint8_t *)resampler->target.pixels + index * dtype_size(format->dtype),
    };
}

static void write_row(const struct resampler *resampler, const struct row_blend *blend,
                      uint32_t row)
{
    for (size_t plane = 0; plane < plane_count(resampler->target.format); plane++) {
        struct run run = run_of(resampler, plane, row);
        run.start = plane * columns_plane_length(&resampler->columns);
        resampler->kernels->vertical(blend, &run);
    }
}

static void copy_row(const struct resampler *resampler, const uint8_t *pixels, uint32_t row)
{
    const struct format *format = resampler->target.format;
    struct row_copy copy = {pixels, format->interleaved, format->dtype, resampler->bypass_cache};
    for (size_t plane = 0; plane < plane_count(format); plane++) {
        struct run run = run_of(resampler, plane, row);
        run.start = plane;
        resampler->kernels->copy(&copy, &run);
    }
}

static struct row_blend blend_of(const struct resampler *resampler, uint32_t entry)
{
    uint32_t first = resampler->y.firsts[entry];
    return (struct row_blend){
        .rows = resampler->slots + first / 2 % resampler->ring_size,
        .weights = taps_weights(&resampler->y, entry) - first % 2,
        .pair_count = (first % 2 + resampler->y.width + 1) / 2,
        .shift = resampler->y.shift,
        .dtype = resampler->target.format->dtype,
        .bypass_cache = resampler->bypass_cache,
    };
}

static void write_ready_rows(struct resampler *resampler)
{
    for (; resampler->entries_out < resampler->y.shown.length; resampler->entries_out++) {
        uint32_t entry = resampler->entries_out;
        if (resampler->y.firsts[entry] + resampler->y.width > resampler->rows_in)
            return;
        struct row_blend blend = blend_of(resampler, entry);
        for (uint32_t row = resampler->first_output[entry]; row != NO_ROW;
             row = resampler->next_output[row])
            write_row(resampler, &blend, row);
    }
}

static void fill_columns(const struct resampler *resampler, struct pair *values, size_t start,
                         size_t end)
{
    const struct columns *columns = &resampler->columns;
    size_t column_step = columns->interleaved ? IMAGE_CHANNELS : 1;
    size_t channel_step = columns->interleaved ? 1 : columns_plane_length(columns);
    for (size_t column = start; column < end; column++) {
        for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
            int16_t level = resampler->pass->padding.fill[channel];
            values[column * column_step + channel * channel_step] = (struct pair){level, level};
        }
    }
}

/* Runs last, when the ring is free to hold a row of the fill colour. */
static void write_fill_rows(struct resampler *resampler)
{
    const struct pass *pass = resampler->pass;
    struct span unpadded = resampler->unpadded_rows;
    if (unpadded.length == pass->y.length)
        return;
    fill_columns(resampler, resampler->ring, 0, pass->x.length);
    struct row_blend blend = blend_of(resampler, 0); /* any weights will do: they add up to 1 */
    for (uint32_t i = 0; i < blend.pair_count; i++)
        resampler->slots[i] = resampler->ring;
    blend.rows = resampler->slots;
    for (uint32_t row = 0; row < pass->y.length; row++) {
        if (row < unpadded.start || row >= unpadded.start + unpadded.length)
            write_row(resampler, &blend, row);
    }
}

/* `rows_in` already counts these rows. */
static void take_pair(struct resampler *resampler, const uint8_t *upper, const uint8_t *lower)
{
    /* Nearest skips rows when it shrinks. */
    if (resampler->y.firsts[resampler->entries_out] >= resampler->rows_in)
        return;
    struct pair *values = ring_slot(resampler, (resampler->rows_in - 1) / 2);
    resampler->kernels->horizontal(&resampler->columns, upper, lower, values);

    struct span unpadded = resampler->unpadded_columns;
    if (unpadded.length < resampler->pass->x.length) {
        fill_columns(resampler, values, 0, unpadded.start);
        fill_columns(resampler, values, unpadded.start + unpadded.length,
                     resampler->pass->x.length);
    }
    write_ready_rows(resampler);
}

bool resampler_put(struct resampler *resampler, const uint8_t *rows, size_t stride, uint32_t count)
{
    uint32_t total = resampler->y.needed.length;
    assert(count <= total - resampler->rows_in);
    for (uint32_t i = 0; i < count; i++) {
        const uint8_t *row = rows + i * stride;
        resampler->rows_in++;
        if (resampler->copies)
            copy_row(resampler, row, resampler->rows_in - 1);
        else if (resampler->rows_in % 2 == 0)
            take_pair(resampler, i > 0 ? row - stride : resampler->held_row, row);
        else if (resampler->rows_in == total)
            take_pair(resampler, row, row);
        else if (i == count - 1)
            memcpy(resampler->held_row, row, input_row_bytes(resampler));
    }
    if (count == 0 || resampler->rows_in < total)
        return false;
    write_fill_rows(resampler);
    resampler->kernels->fence();
    return true;
}
