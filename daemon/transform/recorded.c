#include "transform/recorded.h"

#include <math.h>
#include <string.h>

#include "common/util.h"
#include "transform/args.h"
#include "transform/blur.h"
#include "transform/chain.h"
#include "transform/color.h"
#include "transform/policy/box_blur.h"
#include "transform/warp/plan.h"

/* The values that one argument may have. */
struct argument {
    double low, high;
    bool is_whole;
};

#define SIDE {1, ARG_MAX_SIDE, true}
#define OFFSET {-ARG_MAX_SIDE, ARG_MAX_SIDE, true}
#define LEVEL {0, 255, true}
#define REAL {-1e6, 1e6, false}
#define CHOICE(count) {0, (count) - 1, true}

/* In the order of Pillow's Image.Resampling. */
static const enum filter resize_filters[] = {FILTER_NEAREST, FILTER_LANCZOS, FILTER_BILINEAR,
                                             FILTER_BICUBIC, FILTER_BOX,     FILTER_HAMMING};

static struct image_size size_at(const double *numbers)
{
    return (struct image_size){(uint32_t)numbers[0], (uint32_t)numbers[1]};
}

static void read_color(const double *numbers, uint8_t color[IMAGE_CHANNELS])
{
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
        color[channel] = (uint8_t)numbers[channel];
}

static void crop(struct geometry *geometry, const double *numbers)
{
    struct padding padding = {.mode = (enum padding_mode)numbers[4]};
    read_color(numbers + 5, padding.fill);
    geometry_crop_padded(geometry, (int64_t)numbers[0], (int64_t)numbers[1], size_at(numbers + 2),
                         padding);
}

static void resize(struct geometry *geometry, const double *numbers)
{
    struct resize_style style = {.filter = resize_filters[(size_t)numbers[2]],
                                 .may_go_vertically_first = numbers[3] != 0};
    geometry_resize(geometry, size_at(numbers), style);
}

static void affine(struct geometry *geometry, const double *numbers)
{
    const double *matrix = numbers + 2;
    struct affine_map map = {{matrix[0], matrix[1], matrix[2]}, {matrix[3], matrix[4], matrix[5]}};
    struct warp_style style = {.filter = (enum warp_filter)numbers[8]};
    read_color(numbers + 9, style.fill);
    plan_warp_to(geometry, map, size_at(numbers), style);
}

static void gaussian_blur(struct geometry *geometry, const double *numbers)
{
    plan_blur(geometry, size_at(numbers), numbers[2]);
}

/* A kind of step has one of the three functions. */
static const struct kind {
    const char *name;
    size_t count; /* of numbers. Those beyond `arguments` are like the first. */
    struct argument arguments[12];
    void (*plan)(struct geometry *geometry, const double *numbers);
    void (*plan_by)(struct geometry *geometry, double amount);
    void (*plan_bare)(struct geometry *geometry);
} kinds[] = {
    {"crop", 8, {OFFSET, OFFSET, SIDE, SIDE, CHOICE(4), LEVEL, LEVEL, LEVEL}, .plan = crop},
    {"resize", 4, {SIDE, SIDE, CHOICE(6), CHOICE(2)}, .plan = resize},
    {"flip_left_right", .plan_bare = geometry_flip_horizontally},
    {"flip_top_bottom", .plan_bare = geometry_flip_vertically},
    {"affine",
     12,
     {SIDE, SIDE, REAL, REAL, REAL, REAL, REAL, REAL, CHOICE(3), LEVEL, LEVEL, LEVEL},
     .plan = affine},
    {"grayscale", .plan_bare = plan_grayscale},
    {"brightness", 1, {REAL}, .plan_by = plan_brightness},
    {"contrast", 1, {REAL}, .plan_by = plan_contrast},
    {"saturation", 1, {REAL}, .plan_by = plan_saturation},
    {"sharpness", 1, {REAL}, .plan_by = plan_sharpness},
    {"hue", 1, {{-0.5, 0.5, false}}, .plan_by = plan_hue},
    {"autocontrast", .plan_bare = plan_autocontrast},
    {"equalize", .plan_bare = plan_equalize},
    {"look_up", IMAGE_CHANNELS * 256, {LEVEL}, .plan = plan_look_up},
    {"box_blur", 1, {{1e-6, BOX_BLUR_MAX_SIGMA, false}}, .plan_by = plan_box_blur},
    {"gaussian_blur",
     3,
     {{1, BLUR_MAX_KERNEL, true}, {1, BLUR_MAX_KERNEL, true}, {1e-6, 1e6, false}},
     .plan = gaussian_blur},
};

static const struct kind *kind_of(const struct recorded_step *step)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (strcmp(kinds[i].name, step->name) == 0)
            return &kinds[i];
    }
    return NULL;
}

static int check_step(const struct recorded_step *step, struct error *error)
{
    const struct kind *kind = kind_of(step);
    if (!kind || step->count != kind->count)
        return fail(error, EINVAL, "there is no step '%s' with %zu numbers", step->name,
                    step->count);
    for (size_t i = 0; i < step->count; i++) {
        struct argument argument =
            kind->arguments[step->count > ARRAY_SIZE(kind->arguments) ? 0 : i];
        double number = step->numbers[i];
        if (!(number >= argument.low && number <= argument.high) ||
            (argument.is_whole && number != (double)(int64_t)number))
            return fail(error, EINVAL, "%s: number %zu cannot be %g", step->name, i + 1, number);
    }
    return 0;
}

static int check_values(const struct recording *recording, struct error *error)
{
    const struct normalization *values = &recording->values;
    bool are_levels = values->dtype == DTYPE_UINT8;
    bool fits = are_levels || (dtype_is_float(values->dtype) && values->dtype != DTYPE_FLOAT64);
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        float gain = values->gain[channel], bias = values->bias[channel];
        fits &= are_levels ? gain == 1 && bias == 0 : isfinite(gain * 255 + bias);
    }
    if (!fits || (recording->channels != 1 && recording->channels != IMAGE_CHANNELS))
        return fail(error, EINVAL, "an image cannot be written as %u channels of those %s values",
                    recording->channels, dtype_text(values->dtype));
    return 0;
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    const struct recording *recording = params;
    for (size_t i = 0; i < recording->count; i++) {
        const struct recorded_step *step = &recording->steps[i];
        const struct kind *kind = kind_of(step);
        if (kind->plan)
            kind->plan(geometry, step->numbers);
        else if (kind->plan_by)
            kind->plan_by(geometry, step->numbers[0]);
        else
            kind->plan_bare(geometry);
    }
    return 0;
}

static const struct op recording_op = {.name = "the recording", .plan = plan};

/* The transform comes first, so that transform_free() frees the step too. */
struct recorded_chain {
    struct transform transform;
    struct step only_step;
};

int transform_from_recording(const struct recording *recording, struct transform **created,
                             struct error *error)
{
    if (recording->count > RECORDED_MAX_STEPS)
        return fail(error, EINVAL, "an image may have up to %d steps", RECORDED_MAX_STEPS);
    for (size_t i = 0; i < recording->count; i++) {
        if (check_step(&recording->steps[i], error) < 0)
            return error->code;
    }
    if (check_values(recording, error) < 0)
        return error->code;
    struct recorded_chain *chain = malloc(sizeof(*chain));
    if (!chain)
        return fail_no_memory(error);
    chain->only_step = (struct step){.op = &recording_op, .params = (void *)recording};
    chain->transform = (struct transform){
        .state = {.dtype = recording->values.dtype, .channels = recording->channels},
        .steps = {1, &chain->only_step},
        .borrows_steps = true,
        .channels_last = recording->channels_last,
    };
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        chain->transform.state.gain[channel] = recording->values.gain[channel];
        chain->transform.state.bias[channel] = recording->values.bias[channel];
    }
    chain_update_format(&chain->transform);
    *created = &chain->transform;
    return 0;
}
