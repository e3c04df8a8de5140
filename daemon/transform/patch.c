#include "transform/patch.h"

#include "order/draw.h"
#include "transform/kernels/half.h"
#include "transform/noise.h"

#define SPECIALISED static inline __attribute__((always_inline))

#define VALUES_PER_DRAW (64 / NOISE_BITS)
#define CACHE_LINE 64
#define ROWS_AHEAD 4

/* How one channel of a patch is filled: with noise * scale + offset, or with the offset alone. */
struct channel_fill {
    float scale, offset;
    const float *noise;
    uint64_t noise_key;
};

static struct channel_fill channel_fill_for(const struct patch *patch,
                                            const struct patch_target *target, size_t channel)
{
    /* `scale` is exactly 1 and `offset` 0 if no conversion follows the step. */
    double scale = target->gain[channel] / patch->units->gain[channel];
    double offset = target->bias[channel] - patch->units->bias[channel] * scale;
    if (!patch->is_noise)
        return (struct channel_fill){.offset = (float)(patch->value[channel] * scale + offset)};
    return (struct channel_fill){(float)scale, (float)offset, noise_table(),
                                 mix64(patch->noise_key + channel)};
}

SPECIALISED void put(void *values, size_t index, enum dtype dtype, float value)
{
    if (dtype == DTYPE_FLOAT32)
        ((float *)values)[index] = value;
    else
        ((uint16_t *)values)[index] =
            dtype == DTYPE_FLOAT16 ? to_float16(value) : to_bfloat16(value);
}

SPECIALISED void put_noise(struct channel_fill fill, uint64_t bits, void *values, size_t first,
                           size_t count, size_t step, enum dtype dtype)
{
#pragma GCC unroll 5
    for (size_t i = 0; i < count; i++, bits >>= NOISE_BITS)
        put(values, (first + i) * step, dtype,
            fill.noise[bits % NOISE_VALUES] * fill.scale + fill.offset);
}

SPECIALISED void write_row(struct channel_fill fill, uint32_t row, void *values, size_t count,
                           size_t step, enum dtype dtype)
{
    if (!fill.noise) {
        for (size_t i = 0; i < count; i++)
            put(values, i * step, dtype, fill.offset);
        return;
    }
    struct draws draws = {fill.noise_key, (uint64_t)row * count};
    size_t done = 0;
    for (; done + VALUES_PER_DRAW <= count; done += VALUES_PER_DRAW)
        put_noise(fill, draw_bits(&draws), values, done, VALUES_PER_DRAW, step, dtype);
    put_noise(fill, draw_bits(&draws), values, done, count - done, step, dtype);
}

/* The output was written past the cache, and these runs are too short for hardware prefetch. */
static void prefetch(const uint8_t *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch(start + at, 1);
    __builtin_prefetch(start + bytes - 1, 1);
}

void patch_write(const struct patch *patch, const struct patch_target *target)
{
    const struct format *format = target->format;
    struct image_rect rect = patch->rect;
    size_t step = format->interleaved ? IMAGE_CHANNELS : 1, size = dtype_size(format->dtype);
    size_t plane = format->interleaved ? 1 : (size_t)target->size.width * target->size.height;
    size_t stride = target->size.width * step * size;
    for (size_t channel = 0; channel < format->channels; channel++) {
        struct channel_fill fill = channel_fill_for(patch, target, channel);
        uint8_t *values =
            (uint8_t *)target->pixels + rect.y * stride + (channel * plane + rect.x * step) * size;
        for (uint32_t row = 0; row < rect.height; row++, values += stride) {
            if (row + ROWS_AHEAD < rect.height)
                prefetch(values + ROWS_AHEAD * stride, rect.width * step * size);
            if (format->dtype == DTYPE_FLOAT32)
                write_row(fill, row, values, rect.width, step, DTYPE_FLOAT32);
            else if (format->dtype == DTYPE_FLOAT16)
                write_row(fill, row, values, rect.width, step, DTYPE_FLOAT16);
            else
                write_row(fill, row, values, rect.width, step, DTYPE_BFLOAT16);
        }
    }
}
