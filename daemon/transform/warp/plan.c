/* The arithmetic follows Pillow's and torchvision's order, since the last bit can decide a tie. */
#include "transform/warp/plan.h"

#include <math.h>
#include <string.h>

#include "common/util.h"
#include "transform/exact_math.h"
#include "transform/padding.h"
#include "transform/warp/kernels.h"

int arg_warp_style(const json_t *step, const struct chain_state *state, struct warp_style *style,
                   struct error *error)
{
    static const char *const names[] = {
        [WARP_NEAREST] = "nearest",
        [WARP_BILINEAR] = "bilinear",
        [WARP_BICUBIC] = "bicubic",
        "nearest-exact",
        NULL,
    };
    static const char *const mask_names[] = {"nearest", NULL};
    int index = WARP_NEAREST, mask_index = -1;
    if (arg_choice(step, "interpolation", names, &index, error) < 0 ||
        arg_choice(step, "mask_interpolation", mask_names, &mask_index, error) < 0)
        return error->code;
    style->on_tensor = state->is_tensor;
    style->mask_on_tensor = state->is_tensor || mask_index >= 0;
    style->filter = index > WARP_BICUBIC ? WARP_NEAREST : (enum warp_filter)index;
    style->edge.fades = state->is_tensor && style->filter == WARP_BILINEAR;
    if (json_object_get(step, "fill"))
        style->edge.has_fill = arg_get(step, "fill") != NULL;
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
        style->edge.zero[channel] = (float)(-state->bias[channel] / state->gain[channel]);
    return arg_fill(step, state, style->fill, error);
}

static void apply(const void *args, const struct canvas *canvas)
{
    const struct warp_kernels *kernels = &scalar_warp_kernels;
#ifdef __x86_64__
    if (canvas->vectorize)
        kernels = &avx2_warp_kernels;
#endif
    warp_run(args, kernels, canvas->input, canvas->output, canvas->scratch);
}

static bool is_whole_translation(const struct affine_map *map)
{
    return map->x.per_x == 1 && map->x.per_y == 0 && map->x.offset == floor(map->x.offset) &&
           map->y.per_x == 0 && map->y.per_y == 1 && map->y.offset == floor(map->y.offset);
}

static int64_t within(double offset, uint32_t side)
{
    return (int64_t)MIN(MAX(offset, -(double)side), side);
}

void plan_warp_to(struct geometry *geometry, struct affine_map map, struct image_size output,
                  struct warp_style style)
{
    struct warp warp = {map, geometry_size(geometry), output, style.filter, .edge = style.edge};
    if (is_whole_translation(&map)) {
        struct padding padding = {.mode = PADDING_CONSTANT};
        memcpy(padding.fill, style.fill, sizeof(padding.fill));
        geometry_crop_padded(geometry, within(map.x.offset, warp.input.width),
                             within(map.y.offset, warp.input.height), output, padding);
        return;
    }
    memcpy(warp.fill, style.fill, sizeof(warp.fill));
    warp.on_tensor = geometry->is_mask ? style.mask_on_tensor : style.on_tensor;
    if (geometry->is_mask) {
        warp.filter = WARP_NEAREST;
        memset(warp.fill, geometry->mask_fill, sizeof(warp.fill));
    }
    struct effect effect = {
        .apply = apply,
        .output = output,
        .scratch_bytes = warp_scratch_bytes(&warp),
        .moves_pixels = true,
    };
    geometry_add_effect(geometry, &effect, &warp, sizeof(warp));
}

void plan_warp(struct geometry *geometry, struct affine_map map, struct warp_style style)
{
    plan_warp_to(geometry, map, geometry_size(geometry), style);
}

static struct pivot placed(struct pivot pivot, struct image_size size)
{
    return pivot.is_given ? pivot : (struct pivot){true, size.width / 2.0, size.height / 2.0};
}

/* Moves the map's origin to the output position (x, y). */
static void start_from(struct affine_map *map, double x, double y)
{
    map->x.offset = coordinate_at(&map->x, x, y);
    map->y.offset = coordinate_at(&map->y, x, y);
}

/* Sets the offsets of a linear map so that the translated pivot maps back to the pivot. */
static void anchor(struct affine_map *map, struct pivot pivot, double move_x, double move_y)
{
    start_from(map, -pivot.x - move_x, -pivot.y - move_y);
    map->x.offset += pivot.x;
    map->y.offset += pivot.y;
}

static double radians(double degrees)
{
    return degrees * (M_PI / 180);
}

/* Rounds to 15 decimal places, so that quarter turns are exact. */
static double to_15_places(double value)
{
    return copysign(round_half_even(fabs(value) * 1e15), value) / 1e15;
}

static uint32_t extent(const struct coordinate *coordinate, struct image_size size)
{
    struct interval corners = coordinate_bounds(coordinate, size);
    return (uint32_t)(ceil(corners.high) - floor(corners.low));
}

void plan_rotation(struct geometry *geometry, struct rotation rotation, struct warp_style style)
{
    struct image_size input = geometry_size(geometry), output = input;
    double angle = fmod(rotation.angle, 360);
    angle += angle < 0 ? 360 : 0;
    double cosine = to_15_places(exact_cos(-radians(angle)));
    double sine = to_15_places(exact_sin(-radians(angle)));
    struct affine_map map = {{cosine, sine, 0}, {-sine, cosine, 0}};
    anchor(&map, placed(rotation.pivot, input), 0, 0);
    if (rotation.expand) {
        output = (struct image_size){extent(&map.x, input), extent(&map.y, input)};
        if (!rotation.pivot.is_given && (angle == 90 || angle == 270))
            output = (struct image_size){input.height, input.width};
        start_from(&map, ((double)input.width - output.width) / 2,
                   ((double)input.height - output.height) / 2);
    }
    plan_warp_to(geometry, map, output, style);
}

void plan_motion(struct geometry *geometry, struct motion motion, struct warp_style style)
{
    double angle = radians(motion.angle), scale = motion.scale;
    double shear_x = radians(motion.shear_x), shear_y = radians(motion.shear_y);
    double slope = exact_sin(shear_x) / exact_cos(shear_x), narrowing = exact_cos(shear_y);
    double cosine = exact_cos(angle - shear_y), sine = exact_sin(angle - shear_y);

    /* The inverse of the shears and the turn, whose determinant is 1. */
    struct affine_map map = {
        .x = {(exact_cos(angle) - sine * slope / narrowing) / scale,
              (exact_sin(angle) + cosine * slope / narrowing) / scale, 0},
        .y = {-sine / narrowing / scale, cosine / narrowing / scale, 0},
    };
    anchor(&map, placed(motion.pivot, geometry_size(geometry)), motion.move_x, motion.move_y);
    plan_warp(geometry, map, style);
}
