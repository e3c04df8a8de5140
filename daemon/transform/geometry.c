#include "transform/geometry.h"

#include <assert.h>
#include <string.h>

#include "common/util.h"

static struct axis axis_of(struct span source)
{
    return (struct axis){
        .source = source,
        .resized = source.length,
        .kept = {0, source.length},
        .length = source.length,
    };
}

static bool reaches_outside(int64_t start, uint32_t length, uint32_t bound)
{
    return start < 0 || start + length > bound;
}

static bool axis_pads(const struct axis *axis)
{
    return reaches_outside(axis->origin, axis->length, axis->kept.length);
}

static void axis_crop(struct axis *axis, int64_t start, uint32_t length)
{
    axis->origin += axis->flipped ? axis->length - start - length : start;
    axis->length = length;
}

/* Makes the current, unpadded output the image that later padding will surround. */
static void axis_keep_output(struct axis *axis)
{
    axis->kept = (struct span){axis->kept.start + (uint32_t)axis->origin, axis->length};
    axis->origin = 0;
}

/* The axis has only been cropped and flipped so far. */
static void axis_resize(struct axis *axis, uint32_t length)
{
    axis_keep_output(axis);
    *axis = (struct axis){
        .source = {axis->source.start + axis->kept.start, axis->kept.length},
        .mirrored = axis->flipped,
        .resized = length,
        .kept = {0, length},
        .length = length,
    };
}

static bool pass_pads(const struct pass *pass)
{
    return axis_pads(&pass->x) || axis_pads(&pass->y);
}

static bool pass_resizes(const struct pass *pass)
{
    return pass->x.resized != pass->x.source.length || pass->y.resized != pass->y.source.length;
}

struct image_size pass_size(const struct pass *pass)
{
    return (struct image_size){pass->x.length, pass->y.length};
}

bool pass_only_crops(const struct pass *pass)
{
    return !pass_resizes(pass) && !pass_pads(pass) && !pass->x.flipped && !pass->x.mirrored &&
           !pass->y.flipped && !pass->y.mirrored;
}

void pass_crop(struct pass *pass, struct image_rect rect)
{
    axis_crop(&pass->x, rect.x, rect.width);
    axis_crop(&pass->y, rect.y, rect.height);
}

static struct pass *last_pass(struct geometry *geometry)
{
    return &geometry->passes[geometry->pass_count - 1];
}

static struct pass *add_pass(struct geometry *geometry, struct image_size input)
{
    if (geometry->pass_count < GEOMETRY_MAX_PASSES)
        geometry->pass_count++;
    else
        geometry->overflowed = true;
    *last_pass(geometry) = (struct pass){
        .x = axis_of((struct span){0, input.width}),
        .y = axis_of((struct span){0, input.height}),
        .effects = {geometry->effect_count, 0},
    };
    return last_pass(geometry);
}

void geometry_start(struct geometry *geometry, struct image_size input)
{
    geometry->is_mask = geometry->overflowed = false;
    geometry->pass_count = geometry->effect_count = geometry->patch_count = 0;
    add_pass(geometry, input);
}

struct image_size geometry_size(const struct geometry *geometry)
{
    return pass_size(&geometry->passes[geometry->pass_count - 1]);
}

void geometry_crop(struct geometry *geometry, struct image_rect rect)
{
    pass_crop(last_pass(geometry), rect);
}

void geometry_crop_padded(struct geometry *geometry, int64_t x, int64_t y, struct image_size size,
                          struct padding padding)
{
    struct pass *pass = last_pass(geometry);
    if (reaches_outside(x, size.width, pass->x.length) ||
        reaches_outside(y, size.height, pass->y.length)) {
        if (pass_pads(pass))
            pass = add_pass(geometry, pass_size(pass));
        axis_keep_output(&pass->x);
        axis_keep_output(&pass->y);
        pass->padding = padding;
        if (geometry->is_mask)
            memset(pass->padding.fill, geometry->mask_fill, sizeof(padding.fill));
    }
    axis_crop(&pass->x, x, size.width);
    axis_crop(&pass->y, y, size.height);
}

static void add_resize(struct geometry *geometry, struct image_size size, enum filter filter)
{
    struct pass *pass = last_pass(geometry);
    if (size.width == pass->x.length && size.height == pass->y.length)
        return;
    if (pass_resizes(pass) || pass_pads(pass))
        pass = add_pass(geometry, pass_size(pass));
    axis_resize(&pass->x, size.width);
    axis_resize(&pass->y, size.height);
    pass->filter = filter;
}

void geometry_resize(struct geometry *geometry, struct image_size size, struct resize_style style)
{
    struct image_size input = geometry_size(geometry);
    int64_t rows_removed = (int64_t)input.height - size.height;
    int64_t columns_removed = (int64_t)input.width - size.width;
    enum filter filter = geometry->is_mask ? style.mask_filter : style.filter;
    if (style.may_go_vertically_first && !filter_is_nearest(filter) &&
        rows_removed > MAX(2 * columns_removed, 0))
        add_resize(geometry, (struct image_size){input.width, size.height}, filter);
    add_resize(geometry, size, filter);
}

void geometry_flip_horizontally(struct geometry *geometry)
{
    last_pass(geometry)->x.flipped ^= true;
}

void geometry_flip_vertically(struct geometry *geometry)
{
    last_pass(geometry)->y.flipped ^= true;
}

/* Whether the last pass has effects, and no step has come since. */
static bool ends_in_effect(struct geometry *geometry)
{
    const struct pass *pass = last_pass(geometry);
    if (pass->effects.length == 0 || !pass_only_crops(pass))
        return false;
    struct image_size size = geometry->effects[geometry->effect_count - 1].effect.output;
    return size.width == pass->x.length && size.height == pass->y.length;
}

void geometry_add_effect(struct geometry *geometry, const struct effect *effect, const void *args,
                         size_t args_size)
{
    assert(args_size <= EFFECT_ARGS_BYTES);
    if (geometry->is_mask && !effect->moves_pixels)
        return;
    if (geometry->effect_count == GEOMETRY_MAX_EFFECTS) {
        geometry->overflowed = true;
        return;
    }
    struct image_size size = effect->output.width ? effect->output : geometry_size(geometry);
    struct pass *pass = ends_in_effect(geometry) ? last_pass(geometry) : add_pass(geometry, size);
    pass->x = axis_of((struct span){0, size.width});
    pass->y = axis_of((struct span){0, size.height});
    pass->effects.length++;

    struct planned_effect *planned = &geometry->effects[geometry->effect_count++];
    planned->effect = *effect;
    planned->effect.output = size;
    if (args_size)
        memcpy(planned->args, args, args_size);
}

void geometry_add_patch(struct geometry *geometry, const struct patch *patch)
{
    if (geometry->is_mask)
        return;
    if (geometry->patch_count < GEOMETRY_MAX_PATCHES)
        geometry->patches[geometry->patch_count++] = *patch;
    else
        geometry->overflowed = true;
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return MIN(MAX(value, low), high);
}

static int64_t modulo(int64_t value, int64_t period)
{
    return (value % period + period) % period;
}

int64_t padding_fold(int64_t position, int64_t length, enum padding_mode mode)
{
    if (length == 1 || mode == PADDING_CONSTANT || mode == PADDING_EDGE)
        return clamp(position, 0, length - 1);
    bool repeats_edge = mode == PADDING_SYMMETRIC;
    int64_t period = repeats_edge ? 2 * length : 2 * length - 2;
    position = modulo(position, period);
    return position < length ? position : period - position - repeats_edge;
}

uint32_t axis_resized_index(const struct axis *axis, enum padding_mode mode, uint32_t index)
{
    int64_t position = axis->origin + (axis->flipped ? axis->length - 1 - index : index);
    if (reaches_outside(position, 1, axis->kept.length))
        position = padding_fold(position, axis->kept.length, mode);
    return axis->kept.start + (uint32_t)position;
}

struct span axis_shown(const struct axis *axis, enum padding_mode mode)
{
    if (!axis_pads(axis))
        return (struct span){axis->kept.start + (uint32_t)axis->origin, axis->length};
    uint32_t low = UINT32_MAX, high = 0;
    for (uint32_t i = 0; i < axis->length; i++) {
        uint32_t index = axis_resized_index(axis, mode, i);
        low = MIN(low, index);
        high = MAX(high, index);
    }
    return (struct span){low, high - low + 1};
}

struct span axis_unpadded(const struct axis *axis)
{
    uint32_t start = (uint32_t)clamp(-axis->origin, 0, axis->length);
    uint32_t end = (uint32_t)clamp(axis->kept.length - axis->origin, 0, axis->length);
    return (struct span){axis->flipped ? axis->length - end : start, end - start};
}
