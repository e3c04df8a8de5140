/* The reference implementation of the pass kernels. */
#include <string.h>

#include "common/util.h"
#include "transform/kernels/half.h"
#include "transform/kernels/kernels.h"

/* Sums are unsigned so that they may wrap: a group's unused values are arbitrary. */
static inline int32_t to_level(uint32_t sum, uint32_t shift)
{
    int32_t level = (int32_t)(sum + (1U << (shift - 1))) >> shift;
    level = MAX(level, 0);
    return MIN(level, 255);
}

static inline int32_t weigh(const uint8_t *value, struct pair weights)
{
    return value[0] * weights.first + value[IMAGE_CHANNELS] * weights.second;
}

static inline void filter_column(const struct columns *columns, const struct pair *weights,
                                 const uint8_t *upper, const uint8_t *lower, struct pair *output,
                                 size_t channel_step)
{
    uint32_t above[IMAGE_CHANNELS] = {0}, below[IMAGE_CHANNELS] = {0};
    for (size_t pair = 0; pair < columns->pair_count; pair++) {
#pragma GCC unroll 3
        for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
            size_t at = pair * 2 * IMAGE_CHANNELS + channel;
            above[channel] += weigh(upper + at, weights[pair * BLOCK_COLUMNS]);
            below[channel] += weigh(lower + at, weights[pair * BLOCK_COLUMNS]);
        }
    }
#pragma GCC unroll 3
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
        output[channel * channel_step] = (struct pair){
            (int16_t)to_level(above[channel], columns->shift),
            (int16_t)to_level(below[channel], columns->shift),
        };
}

static void horizontal(const struct columns *columns, const uint8_t *upper, const uint8_t *lower,
                       struct pair *output)
{
    size_t column_step = columns->interleaved ? IMAGE_CHANNELS : 1;
    size_t channel_step = columns->interleaved ? 1 : columns_plane_length(columns);
    for (size_t block = 0; block < columns->block_count; block++) {
        const struct pair *weights = columns->weights + block * columns->pair_count * BLOCK_COLUMNS;
        for (size_t i = 0; i < BLOCK_COLUMNS; i++, output += column_step) {
            uint32_t offset = columns->blocks[block].offsets[i];
            filter_column(columns, weights + i, upper + offset, lower + offset, output,
                          channel_step);
        }
    }
}

/* The loops below have a fixed length, so that compilers vectorise them on any CPU. */
static void blend_group(const struct row_blend *blend, size_t start, int32_t *restrict levels)
{
    uint32_t sums[GROUP_VALUES] = {0};
    for (size_t pair = 0; pair < blend->pair_count; pair++) {
        const struct pair *values = blend->rows[pair] + start;
        int16_t upper = blend->weights[2 * pair], lower = blend->weights[2 * pair + 1];
        for (size_t i = 0; i < GROUP_VALUES; i++)
            sums[i] += (uint32_t)(values[i].first * upper) + (uint32_t)(values[i].second * lower);
    }
    for (size_t i = 0; i < GROUP_VALUES; i++)
        levels[i] = to_level(sums[i], blend->shift);
}

union group {
    uint8_t bytes[GROUP_VALUES];
    uint16_t halves[GROUP_VALUES];
    float floats[GROUP_VALUES];
};

static void convert_group(const int32_t *levels, enum dtype dtype, const struct affine *affine,
                          size_t phase, union group *restrict group)
{
    if (dtype == DTYPE_UINT8) {
        for (size_t i = 0; i < GROUP_VALUES; i++)
            group->bytes[i] = (uint8_t)levels[i];
        return;
    }
    float values[GROUP_VALUES];
    for (size_t i = 0; i < GROUP_VALUES; i++)
        values[i] = (float)levels[i] * affine->gain[phase + i] + affine->bias[phase + i];

    if (dtype == DTYPE_FLOAT32) {
        memcpy(group->floats, values, sizeof(values));
    } else if (dtype == DTYPE_FLOAT16) {
        for (size_t i = 0; i < GROUP_VALUES; i++)
            group->halves[i] = to_float16(values[i]);
    } else {
        for (size_t i = 0; i < GROUP_VALUES; i++)
            group->halves[i] = to_bfloat16(values[i]);
    }
}

static void vertical(const struct row_blend *blend, const struct run *run)
{
    size_t size = dtype_size(blend->dtype);
    for (size_t done = 0; done < run->length; done += GROUP_VALUES) {
        int32_t levels[GROUP_VALUES];
        union group group;
        blend_group(blend, run->start + done, levels);
        convert_group(levels, blend->dtype, run->affine, done % IMAGE_CHANNELS, &group);
        memcpy((uint8_t *)run->output + done * size, &group,
               MIN(run->length - done, GROUP_VALUES) * size);
    }
}

static void fence(void)
{
    /* These kernels make ordinary stores only. */
}

const struct kernels scalar_kernels = {"scalar", horizontal, vertical, NULL, fence};
