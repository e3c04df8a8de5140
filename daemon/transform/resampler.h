/*
 * Runs one pass as its input rows arrive. They are filtered horizontally into a small ring, and
 * each output row is written as soon as the ring holds all that it needs.
 */
#pragma once

#include "transform/format.h"
#include "transform/taps.h"

struct target {
    const struct format *format;
    void *pixels;
    bool read_soon; /* the next pass reads it, so keep it in cache */
};

struct resampler {
    const struct kernels *kernels;
    const struct pass *pass;
    struct target target;
    bool bypass_cache;
    bool copies; /* rows go straight to the output */
    struct taps x, y;
    struct columns columns;
    struct span unpadded_columns, unpadded_rows; /* all else is the constant fill */

    struct pair *ring;
    uint32_t ring_size;        /* in row pairs */
    size_t ring_stride;        /* in values */
    const struct pair **slots; /* the ring's row pairs, listed twice to avoid wrapping */
    uint8_t *held_row;         /* an upper row whose lower row has yet to come */

    /* For each vertical entry, a linked list of the output rows that show it. */
    uint32_t *first_output, *next_output;

    uint32_t rows_in, entries_out;
};

/* Plans a pass, and returns the part of the input that the pass reads. */
struct image_rect resampler_plan(struct resampler *resampler, const struct pass *pass);
void resampler_place(struct resampler *resampler, const struct format *format, struct arena *arena);
void resampler_begin(struct resampler *resampler, const struct kernels *kernels,
                     struct target target);

/* Takes the next rows of the planned part. Returns true once the output is complete. */
bool resampler_put(struct resampler *resampler, const uint8_t *rows, size_t stride, uint32_t count);
