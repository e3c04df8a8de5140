/* Which input pixels make up each resized pixel of an axis, and with what weights. */
#pragma once

#include "base/arena.h"
#include "transform/geometry.h"

/* One entry for each resized pixel shown, in the order of the input. */
struct taps {
    const struct axis *axis;
    enum filter filter;
    struct span shown;  /* of the resized pixels */
    struct span needed; /* of the input */
    uint32_t width;     /* taps in every entry, all within `needed` */
    uint32_t shift;     /* an entry's weights add up to exactly 1 << shift */
    uint32_t *firsts;   /* where each entry's taps start, counted from needed.start */
    int16_t *weights;
    double *sums; /* working space */
};

/* Sets every member except the arrays, which taps_place() places and taps_compute() fills. */
void taps_plan(struct taps *taps, const struct pass *pass, const struct axis *axis);
void taps_place(struct taps *taps, struct arena *arena);
void taps_compute(struct taps *taps);

static inline uint32_t taps_entry(const struct taps *taps, uint32_t resized_index)
{
    uint32_t offset = resized_index - taps->shown.start;
    return taps->axis->mirrored ? taps->shown.length - 1 - offset : offset;
}

/* A zero lies before and after an entry's weights, so that they can be read in pairs. */
static inline int16_t *taps_weights(const struct taps *taps, uint32_t entry)
{
    return taps->weights + 1 + (size_t)entry * (taps->width + 1);
}
