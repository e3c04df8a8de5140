#include "tests/unit/transform/reference.h"

#include <math.h>
#include <string.h>

#include "common/util.h"

static double filter_weight(double distance, bool bicubic)
{
    double x = fabs(distance);
    if (!bicubic)
        return fmax(1 - x, 0);
    if (x < 1)
        return 1.5 * x * x * x - 2.5 * x * x + 1;
    return x < 2 ? -0.5 * x * x * x + 2.5 * x * x - 4 * x + 2 : 0;
}

/* Resizes the rows and transposes the result, so doing it twice resizes the image. */
static struct picture resize_rows(struct picture input, uint32_t length, bool bicubic)
{
    struct picture output = picture_new((struct image_size){input.size.height, length});
    double scale = (double)input.size.width / length;
    for (size_t i = 0; i < (size_t)input.size.height * length * IMAGE_CHANNELS; i++) {
        size_t channel = i % IMAGE_CHANNELS, pixel = i / IMAGE_CHANNELS;
        size_t y = pixel % input.size.height, column = pixel / input.size.height;
        double sum = 0, total = 0;
        for (size_t x = 0; x < input.size.width; x++) {
            double weight =
                filter_weight((x + 0.5 - (column + 0.5) * scale) / fmax(scale, 1), bicubic);
            sum += weight * pixel_at(input, x, y)[channel];
            total += weight;
        }
        output.pixels[i] = (uint8_t)fmin(fmax(floor(sum / total + 0.5), 0), 255);
    }
    return output;
}

struct picture reference_resize(struct picture input, struct image_size size, bool bicubic)
{
    struct picture half = resize_rows(input, size.width, bicubic);
    struct picture whole = resize_rows(half, size.height, bicubic);
    free(half.pixels);
    return whole;
}

/* A negative result means the fill. */
static int bounce(int position, int length, const char *mode)
{
    while (position < 0 || position >= length) {
        if (strcmp(mode, "constant") == 0)
            return -1;
        if (strcmp(mode, "edge") == 0 || length == 1)
            return position < 0 ? 0 : length - 1;
        int repeat = strcmp(mode, "symmetric") == 0;
        position = position < 0 ? -position - repeat : 2 * (length - 1) - position + repeat;
    }
    return position;
}

static int item(const json_t *step, const char *key, size_t index)
{
    return (int)json_integer_value(json_array_get(json_object_get(step, key), index));
}

static const char *text(const json_t *step, const char *key, const char *otherwise)
{
    const char *value = json_string_value(json_object_get(step, key));
    return value ? value : otherwise;
}

static struct image_size size_of(const json_t *step)
{
    return (struct image_size){(uint32_t)item(step, "size", 1), (uint32_t)item(step, "size", 0)};
}

/* Pads as `step` says, or with zeros. */
static struct picture crop(struct picture input, int left, int top, struct image_size size,
                           const json_t *step)
{
    const char *mode = text(step, "padding_mode", "constant");
    struct picture output = picture_new(size);
    for (int y = 0; y < (int)size.height; y++) {
        for (int x = 0; x < (int)size.width; x++) {
            int from_x = bounce(left + x, (int)input.size.width, mode);
            int from_y = bounce(top + y, (int)input.size.height, mode);
            for (size_t c = 0; c < IMAGE_CHANNELS; c++)
                pixel_at(output, x, y)[c] = from_x < 0 || from_y < 0
                                                ? (uint8_t)item(step, "fill", c)
                                                : pixel_at(input, from_x, from_y)[c];
        }
    }
    return output;
}

static struct picture flip(struct picture input, bool across, bool down)
{
    struct image_size size = input.size;
    struct picture output = picture_new(size);
    for (size_t y = 0; y < size.height; y++) {
        for (size_t x = 0; x < size.width; x++)
            memcpy(pixel_at(output, x, y),
                   pixel_at(input, across ? size.width - 1 - x : x, down ? size.height - 1 - y : y),
                   IMAGE_CHANNELS);
    }
    return output;
}

/* A chain of nothing but this resize, so that the comparison can be exact. */
static struct picture resize_alone(struct picture input, const json_t *step)
{
    json_auto_t *steps =
        json_pack("[{ss sO ss}]", "op", "Resize", "size", json_object_get(step, "size"),
                  "interpolation", text(step, "interpolation", "bilinear"));
    AUTO(transform) struct transform *transform = chain_from_json(steps, true);
    AUTO(transformer) struct transformer *transformer = transformer_new();
    struct draws chance = {0};
    struct sample sample =
        run_guarded(transformer, transform, (struct draw_key){0}, input, &chance);
    return (struct picture){sample.plan.output, sample.bytes};
}

static struct image_rect draw_box(struct image_size size, struct draws *draws)
{
    for (int i = 0; i < 10; i++) {
        double area = (double)size.width * size.height * (0.08 + 0.92 * draw_unit(draws));
        double ratio = pow(4.0 / 3, 2 * draw_unit(draws) - 1);
        uint32_t width = (uint32_t)rint(sqrt(area * ratio));
        uint32_t height = (uint32_t)rint(sqrt(area / ratio));
        if (width > 0 && width <= size.width && height > 0 && height <= size.height) {
            uint32_t y = pick(draws, 0, size.height - height);
            return (struct image_rect){pick(draws, 0, size.width - width), y, width, height};
        }
    }
    uint32_t width = MIN(size.width, (uint32_t)rint(size.height * 4.0 / 3));
    uint32_t height = MIN(size.height, (uint32_t)rint(size.width * 4.0 / 3));
    return (struct image_rect){(size.width - width) / 2, (size.height - height) / 2, width, height};
}

static struct picture random_resized_crop(struct picture input, const json_t *step,
                                          struct draws *draws)
{
    struct image_rect box = draw_box(input.size, draws);
    struct picture part =
        crop(input, (int)box.x, (int)box.y, (struct image_size){box.width, box.height}, NULL);
    struct picture output = resize_alone(part, step);
    free(part.pixels);
    return output;
}

static int draw_start(struct draws *draws, int before, int after, uint32_t bound, uint32_t length)
{
    int padded = before + (int)bound + after, extra = MAX((int)length - padded, 0);
    return (int)pick(draws, 0, (uint32_t)(padded + 2 * extra) - length) - before - extra;
}

static struct picture random_crop(struct picture input, const json_t *step, struct draws *draws)
{
    struct image_size size = size_of(step);
    int top = draw_start(draws, item(step, "padding", 1), item(step, "padding", 3),
                         input.size.height, size.height);
    int left = draw_start(draws, item(step, "padding", 0), item(step, "padding", 2),
                          input.size.width, size.width);
    return crop(input, left, top, size, step);
}

static int centre(uint32_t bound, uint32_t length)
{
    double start = ((double)bound - length) / 2;
    return (int)(start < 0 ? ceil(start) : rint(start));
}

static struct picture run_step(struct picture input, const json_t *step, struct draws *draws)
{
    const char *op = text(step, "op", "");
    struct image_size size = size_of(step);
    if (strcmp(op, "Resize") == 0)
        return resize_alone(input, step);
    if (strcmp(op, "RandomResizedCrop") == 0)
        return random_resized_crop(input, step, draws);
    if (strcmp(op, "RandomCrop") == 0)
        return random_crop(input, step, draws);
    if (strcmp(op, "CenterCrop") == 0)
        return crop(input, centre(input.size.width, size.width),
                    centre(input.size.height, size.height), size, NULL);
    bool happens = draw_unit(draws) < 0.5, across = strcmp(op, "RandomHorizontalFlip") == 0;
    return flip(input, happens && across, happens && !across);
}

struct picture reference_run(const json_t *steps, struct draw_key key, struct picture input)
{
    struct picture picture = crop(input, 0, 0, input.size, NULL);
    uint32_t operation = DRAW_SHARED_CHAIN;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        struct draws draws = draws_for(key, operation);
        struct picture next = run_step(picture, step, &draws);
        operation += draws.counter > 0;
        free(picture.pixels);
        picture = next;
    }
    return picture;
}
