#include "transform/taps.h"

#include <math.h>
#include <string.h>

#include "transform/exact_math.h"

/* No weight reaches 2 / stretch, so these shifts keep it in 16 bits and a weighted sum in 32. */
#define MIN_SHIFT 14
#define MAX_SHIFT 22

static bool keeps_size(const struct axis *axis)
{
    return axis->resized == axis->source.length;
}

/* A filter, stretched over the input when shrinking: that is what antialiases. */
struct window {
    double scale, stretch, radius;
    uint32_t width, source_length;
};

static const double filter_radii[] = {[FILTER_BILINEAR] = 1,
                                      [FILTER_BICUBIC] = 2,
                                      [FILTER_LANCZOS] = 3,
                                      [FILTER_HAMMING] = 1,
                                      [FILTER_BOX] = 0.5};

static struct window window_of(const struct taps *taps)
{
    struct window window = {.source_length = taps->axis->source.length};
    window.scale = (double)window.source_length / taps->axis->resized;
    window.stretch = MAX(window.scale, 1.0);
    window.radius = filter_radii[taps->filter] * window.stretch;
    window.width = (uint32_t)MIN(ceil(2 * window.radius), window.source_length);
    return window;
}

static double window_centre(const struct window *window, uint32_t index)
{
    return (index + 0.5) * window->scale;
}

static inline struct span window_span(const struct window *window, uint32_t index)
{
    double centre = window_centre(window, index);
    int64_t start = MAX((int64_t)(centre - window->radius + 0.5), 0);
    int64_t end = MIN((int64_t)(centre + window->radius + 0.5), window->source_length);
    return (struct span){(uint32_t)start, (uint32_t)MIN(end - start, window->width)};
}

/* Visits resized pixels in rising order. It accumulates the step as Pillow does, to match ties. */
struct walk {
    double step, position;
    uint32_t index;
};

static struct walk walk_start(const struct axis *axis)
{
    double step = (double)axis->source.length / axis->resized;
    return (struct walk){.step = step, .position = step / 2};
}

static uint32_t nearest_pixel(const struct taps *taps, struct walk *walk, uint32_t index)
{
    const struct axis *axis = taps->axis;
    if (keeps_size(axis))
        return index;
    if (taps->filter != FILTER_NEAREST) {
        float step = (float)axis->source.length / (float)axis->resized;
        double within = taps->filter == FILTER_TORCH_NEAREST_EXACT ? 0.5 : 0;
        return MIN((uint32_t)(float)((index + within) * step), axis->source.length - 1);
    }
    for (; walk->index < index; walk->index++)
        walk->position += walk->step;
    return MIN((uint32_t)walk->position, axis->source.length - 1);
}

/* From the coordinates that the filter works in to those of the input. */
static uint32_t input_start(const struct axis *axis, struct span span)
{
    if (axis->mirrored)
        return axis->source.start + axis->source.length - span.start - span.length;
    return axis->source.start + span.start;
}

static struct span plan_nearest(struct taps *taps, uint32_t first, uint32_t last)
{
    taps->width = 1;
    struct walk walk = walk_start(taps->axis);
    uint32_t start = nearest_pixel(taps, &walk, first);
    return (struct span){start, nearest_pixel(taps, &walk, last) + 1 - start};
}

static struct span plan_weighted(struct taps *taps, uint32_t first, uint32_t last)
{
    struct window window = window_of(taps);
    struct span low = window_span(&window, first), high = window_span(&window, last);
    struct span needed = {low.start, high.start + high.length - low.start};
    taps->width = MIN(window.width, needed.length);
    while (taps->shift < MAX_SHIFT && (2 << (taps->shift - MIN_SHIFT)) <= window.stretch)
        taps->shift++;
    return needed;
}

void taps_plan(struct taps *taps, const struct pass *pass, const struct axis *axis)
{
    *taps = (struct taps){
        .axis = axis,
        .filter = keeps_size(axis) ? FILTER_NEAREST : pass->filter,
        .shown = axis_shown(axis, pass->padding.mode),
        .shift = MIN_SHIFT,
    };
    uint32_t first = taps->shown.start, last = first + taps->shown.length - 1;
    struct span needed = filter_is_nearest(taps->filter) ? plan_nearest(taps, first, last)
                                                         : plan_weighted(taps, first, last);
    taps->needed = (struct span){input_start(axis, needed), needed.length};
}

static size_t weight_count(const struct taps *taps)
{
    return 1 + (size_t)taps->shown.length * (taps->width + 1);
}

void taps_place(struct taps *taps, struct arena *arena)
{
    taps->firsts = arena_take(arena, taps->shown.length, sizeof(*taps->firsts));
    taps->weights = arena_take(arena, weight_count(taps), sizeof(*taps->weights));
    taps->sums = arena_take(arena, taps->width, sizeof(*taps->sums));
}

/* Records where a resized pixel's taps start, and returns where their weights go. */
static inline int16_t *add_entry(struct taps *taps, uint32_t index, uint32_t start)
{
    uint32_t entry = taps_entry(taps, index);
    taps->firsts[entry] =
        input_start(taps->axis, (struct span){start, taps->width}) - taps->needed.start;
    return taps_weights(taps, entry);
}

static void compute_nearest(struct taps *taps)
{
    struct walk walk = walk_start(taps->axis);
    for (uint32_t i = 0; i < taps->shown.length; i++) {
        uint32_t index = taps->shown.start + i;
        *add_entry(taps, index, nearest_pixel(taps, &walk, index)) = 1 << MIN_SHIFT;
    }
}

static inline double positive_part(double x)
{
    return (x + fabs(x)) * 0.5;
}

/* The cubic is Keys' with a = -0.5. */
static inline double curve(enum filter filter, double distance)
{
    if (filter == FILTER_BILINEAR)
        return positive_part(1 - distance);
    /* Each lobe is 0 outside its own range. Adding them avoids an unpredictable branch. */
    double inner = positive_part(1 - distance) * ((1 - 1.5 * distance) * distance + 1);
    double outer = positive_part(distance - 1) * positive_part(2 - distance) * (distance - 2) * 0.5;
    return inner + outer;
}

static double sinc(double x)
{
    return x == 0 ? 1 : exact_sin(x * M_PI) / (x * M_PI);
}

/* The filters that only recordings use. A box includes its right edge, but not its left. */
static double rare_curve(enum filter filter, double x)
{
    if (filter == FILTER_BOX)
        return x > -0.5 && x <= 0.5;
    if (fabs(x) >= filter_radii[filter])
        return 0;
    return sinc(x) * (filter == FILTER_LANCZOS ? sinc(x / 3) : 0.54 + 0.46 * exact_cos(x * M_PI));
}

/* Follows Pillow's order of operations, whose rounding decides a pixel on the edge of a box. */
static void sum_rare_curve(struct taps *taps, const struct window *window, uint32_t index,
                           uint32_t start)
{
    struct span span = window_span(window, index);
    double centre = window_centre(window, index), step = 1 / window->stretch, sum = 0;
    for (uint32_t tap = 0, pixel = start; tap < taps->width; tap++, pixel++) {
        if (pixel - span.start < span.length)
            sum += rare_curve(taps->filter, (pixel - centre + 0.5) * step);
        taps->sums[tap] = sum;
    }
}

static inline void sum_curve(struct taps *taps, double offset, double step)
{
    double sum = 0;
    for (uint32_t tap = 0; tap < taps->width; tap++) {
        sum += curve(taps->filter, fabs((offset + tap) * step));
        taps->sums[tap] = sum;
    }
}

/* Rounding the running sum, not each weight, keeps flat areas exact and errors from piling up. */
static void round_weights(const struct taps *taps, int16_t *weights)
{
    uint32_t count = taps->width;
    /* Rounding can leave a box with no pixel in it, and then Pillow gives black too. */
    double unit = taps->sums[count - 1] != 0 ? (1 << taps->shift) / taps->sums[count - 1] : 0;
    int32_t before = 0;
    for (uint32_t i = 0; i < count; i++) {
        /* The offset makes the cast round down, though a bicubic sum can be negative. */
        int32_t sum = (int32_t)(taps->sums[i] * unit + (0x1p23 + 0.5)) - (1 << 23);
        weights[taps->axis->mirrored ? count - 1 - i : i] = (int16_t)(sum - before);
        before = sum;
    }
}

static void compute_weighted(struct taps *taps)
{
    struct window window = window_of(taps);
    double step = 1 / window.stretch;
    uint32_t last_start =
        window_span(&window, taps->shown.start).start + taps->needed.length - taps->width;
    for (uint32_t i = 0; i < taps->shown.length; i++) {
        uint32_t index = taps->shown.start + i, start = window_span(&window, index).start;
        start = MIN(start, last_start);
        if (taps->filter <= FILTER_BICUBIC)
            sum_curve(taps, start + 0.5 - window_centre(&window, index), step);
        else
            sum_rare_curve(taps, &window, index, start);
        round_weights(taps, add_entry(taps, index, start));
    }
}

void taps_compute(struct taps *taps)
{
    memset(taps->weights, 0, weight_count(taps) * sizeof(*taps->weights));
    if (filter_is_nearest(taps->filter))
        compute_nearest(taps);
    else
        compute_weighted(taps);
}
