#include "transform/color.h"

#include <math.h>
#include <string.h>

#include "common/util.h"
#include "transform/kernels/color.h"

#define LEVELS 256

/* A larger factor already saturates a difference of one level. Clamping keeps products in range. */
#define MAX_FACTOR 256

typedef void apply_function(const void *args, const struct canvas *canvas);

static const struct color_kernels *kernels_for(const struct canvas *canvas)
{
    return CANVAS_KERNELS(canvas, color_kernels);
}

static size_t count_of(const struct canvas *canvas)
{
    return pixel_count(canvas->input_size);
}

static void add_in_place(struct geometry *geometry, apply_function *apply, const void *args,
                         size_t args_size)
{
    geometry_add_effect(geometry, &(struct effect){.apply = apply, .in_place = true}, args,
                        args_size);
}

static void add_blend(struct geometry *geometry, struct effect effect, double factor)
{
    float narrowed = (float)MIN(MAX(factor, -MAX_FACTOR), MAX_FACTOR);
    if (narrowed != 1)
        geometry_add_effect(geometry, &effect, &narrowed, sizeof(narrowed));
}

static float factor_in(const void *args)
{
    float factor;
    memcpy(&factor, args, sizeof(factor));
    return factor;
}

static void apply_brightness(const void *args, const struct canvas *canvas)
{
    kernels_for(canvas)->blend_with_level(canvas->output, count_of(canvas), 0, factor_in(args));
}

void plan_brightness(struct geometry *geometry, double factor)
{
    add_blend(geometry, (struct effect){.apply = apply_brightness, .in_place = true}, factor);
}

static void apply_contrast(const void *args, const struct canvas *canvas)
{
    const struct color_kernels *kernels = kernels_for(canvas);
    size_t count = count_of(canvas);
    uint8_t mean = (uint8_t)((kernels->sum_gray(canvas->input, count) + count / 2) / count);
    kernels->blend_with_level(canvas->output, count, mean, factor_in(args));
}

void plan_contrast(struct geometry *geometry, double factor)
{
    add_blend(geometry, (struct effect){.apply = apply_contrast, .in_place = true}, factor);
}

static void apply_saturation(const void *args, const struct canvas *canvas)
{
    kernels_for(canvas)->blend_with_gray(canvas->output, count_of(canvas), factor_in(args));
}

void plan_saturation(struct geometry *geometry, double factor)
{
    add_blend(geometry, (struct effect){.apply = apply_saturation, .in_place = true}, factor);
}

/* The outermost pixels stay as they are. */
static void apply_sharpness(const void *args, const struct canvas *canvas)
{
    struct image_size size = canvas->input_size;
    size_t stride = (size_t)size.width * IMAGE_CHANNELS, last_row = (size.height - 1) * stride;
    kernels_for(canvas)->blend_with_smooth(canvas->input + stride, stride,
                                           count_of(canvas) - 2 * (size_t)size.width,
                                           factor_in(args), canvas->output + stride);
    memcpy(canvas->output, canvas->input, stride);
    memcpy(canvas->output + last_row, canvas->input + last_row, stride);
    /* One row's last pixel and the next one's first lie side by side. */
    for (size_t at = stride - IMAGE_CHANNELS; at < last_row; at += stride)
        memcpy(canvas->output + at, canvas->input + at, 2 * IMAGE_CHANNELS);
}

void plan_sharpness(struct geometry *geometry, double factor)
{
    struct image_size size = geometry_size(geometry);
    if (MIN(size.width, size.height) > 2)
        add_blend(geometry, (struct effect){.apply = apply_sharpness}, factor);
}

static void apply_hue(const void *args, const struct canvas *canvas)
{
    const uint8_t *shift = args;
    kernels_for(canvas)->shift_hue(canvas->output, count_of(canvas), *shift);
}

void plan_hue(struct geometry *geometry, double turns)
{
    uint8_t shift = (uint8_t)(int)(turns * 255);
    add_in_place(geometry, apply_hue, &shift, sizeof(shift));
}

static void apply_tensor_hue(const void *args, const struct canvas *canvas)
{
    kernels_for(canvas)->turn_hue(canvas->output, count_of(canvas), factor_in(args));
}

void plan_tensor_hue(struct geometry *geometry, double turns)
{
    float sixths = (float)(6 * turns);
    add_in_place(geometry, apply_tensor_hue, &sixths, sizeof(sixths));
}

static void apply_grayscale(const void *args, const struct canvas *canvas)
{
    (void)args;
    kernels_for(canvas)->make_gray(canvas->output, count_of(canvas));
}

void plan_grayscale(struct geometry *geometry)
{
    add_in_place(geometry, apply_grayscale, NULL, 0);
}

static void apply_rule(const void *args, const struct canvas *canvas)
{
    const struct tone_rule *rule = args;
    kernels_for(canvas)->apply_rule(canvas->output, count_of(canvas), *rule);
}

static void add_rule(struct geometry *geometry, struct tone_rule rule)
{
    add_in_place(geometry, apply_rule, &rule, sizeof(rule));
}

void plan_posterize(struct geometry *geometry, uint32_t bits)
{
    if (bits < 8)
        add_rule(geometry, (struct tone_rule){.keep = (uint8_t)(0xff00 >> bits)});
}

static uint8_t last_level_below(double threshold)
{
    return (uint8_t)(MIN(ceil(threshold), LEVELS) - 1);
}

void plan_solarize(struct geometry *geometry, double threshold)
{
    if (threshold <= 0)
        plan_invert(geometry);
    else if (threshold <= 255)
        add_rule(geometry,
                 (struct tone_rule){last_level_below(threshold), .flip = 255, .keep = 255});
}

void plan_solarize_add(struct geometry *geometry, uint32_t add, double threshold)
{
    if (add > 0 && threshold > 0)
        add_rule(geometry, (struct tone_rule){last_level_below(threshold), (uint8_t)MIN(add, 255),
                                              .keep = 255});
}

void plan_invert(struct geometry *geometry)
{
    /* The rule cannot XOR level 0, so add 255 to it instead. */
    add_rule(geometry, (struct tone_rule){.add = 255, .flip = 255, .keep = 255});
}

struct tables {
    uint8_t of[IMAGE_CHANNELS][LEVELS];
};

static void look_up(const struct tables *tables, const struct canvas *canvas)
{
    uint8_t *pixel = canvas->output;
#pragma GCC unroll 4
    for (size_t count = count_of(canvas); count > 0; count--, pixel += IMAGE_CHANNELS) {
        uint8_t red = pixel[0], green = pixel[1], blue = pixel[2];
        pixel[0] = tables->of[0][red];
        pixel[1] = tables->of[1][green];
        pixel[2] = tables->of[2][blue];
    }
}

static void apply_look_up(const void *args, const struct canvas *canvas)
{
    const double *levels = *(const double *const *)args;
    struct tables tables;
    for (size_t i = 0; i < sizeof(tables); i++)
        tables.of[i / LEVELS][i % LEVELS] = (uint8_t)levels[i];
    look_up(&tables, canvas);
}

void plan_look_up(struct geometry *geometry, const double *levels)
{
    add_in_place(geometry, apply_look_up, &levels, sizeof(levels));
}

static void tabulate_stretch(uint8_t *table, int lowest, int highest)
{
    double scale = highest > lowest ? 255.0 / (highest - lowest) : 1;
    double offset = highest > lowest ? -lowest * scale : 0;
    for (int level = lowest; level <= highest; level++)
        table[level] = (uint8_t)(level * scale + offset);
}

static void apply_autocontrast(const void *args, const struct canvas *canvas)
{
    (void)args;
    struct extremes found = kernels_for(canvas)->find_extremes(canvas->input, count_of(canvas));
    struct tables tables = {0};
    bool changes = false;
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        tabulate_stretch(tables.of[channel], found.lowest[channel], found.highest[channel]);
        changes |= found.highest[channel] - found.lowest[channel] < 255;
    }
    if (changes)
        look_up(&tables, canvas);
}

void plan_autocontrast(struct geometry *geometry)
{
    add_in_place(geometry, apply_autocontrast, NULL, 0);
}

/* Neighbouring pixels often share a level. Separate histograms keep increments independent. */
#define HISTOGRAMS 4

static void tabulate_equalize(uint8_t *table, const uint32_t *histogram, size_t count)
{
    size_t highest = LEVELS - 1;
    while (highest > 0 && histogram[highest] == 0)
        highest--;
    uint32_t share = (uint32_t)(count - histogram[highest]) / 255, below = share / 2;
    for (size_t level = 0; level < LEVELS; below += histogram[level++])
        table[level] = (uint8_t)(share ? MIN(below / share, 255) : level);
}

static void apply_equalize(const void *args, const struct canvas *canvas)
{
    (void)args;
    uint32_t histograms[HISTOGRAMS][IMAGE_CHANNELS][LEVELS] = {0};
    size_t count = count_of(canvas);
    const uint8_t *pixel = canvas->input;
    for (size_t i = 0; i < count; i++, pixel += IMAGE_CHANNELS) {
        histograms[i % HISTOGRAMS][0][pixel[0]]++;
        histograms[i % HISTOGRAMS][1][pixel[1]]++;
        histograms[i % HISTOGRAMS][2][pixel[2]]++;
    }
    struct tables tables;
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        for (size_t copy = 1; copy < HISTOGRAMS; copy++) {
            for (size_t level = 0; level < LEVELS; level++)
                histograms[0][channel][level] += histograms[copy][channel][level];
        }
        tabulate_equalize(tables.of[channel], histograms[0][channel], count);
    }
    look_up(&tables, canvas);
}

void plan_equalize(struct geometry *geometry)
{
    add_in_place(geometry, apply_equalize, NULL, 0);
}
