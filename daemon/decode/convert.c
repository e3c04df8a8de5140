#include "decode/convert.h"

#include "common/util.h"

#define CHUNK_PIXELS 256

static bool is_deep(const struct stored_image *image)
{
    return dtype_size(image->array.dtype) > 1;
}

static struct conversion unconverted(const struct stored_image *image, enum row_form form)
{
    struct pixel_type type = form == ROWS_ARRAY ? image->array : RGB_PIXEL;
    if (form == ROWS_INDICES && image->index_dtype)
        type = (struct pixel_type){image->index_dtype, 1};
    else if (form == ROWS_INDICES)
        form = ROWS_RGB;
    return (struct conversion){form, type, type, CONVERT_NOTHING};
}

static int plan_to_8_bits(const struct stored_image *image, enum to_8_bits choice,
                          struct conversion *conversion, struct error *error)
{
    bool can_scale = image->index_dtype == DTYPE_UINT16;
    if (choice == TO_8_BITS_CLIP)
        *conversion =
            (struct conversion){ROWS_ARRAY, image->array, RGB_PIXEL, CONVERT_FIRST_CHANNEL};
    else if (choice == TO_8_BITS_SCALE && can_scale)
        *conversion = unconverted(image, ROWS_RGB);
    else if (can_scale)
        return fail(
            error, EINVAL,
            "it is grey of more than 8 bits, and an Image has 8. In fields=, pass "
            "feedd.Image(to_8_bits=\"scale\") to keep the top 8 bits, to_8_bits=\"clip\" to "
            "cut values off at 255 as Pillow does, or feedd.Array() for the values");
    else
        return fail(error, EINVAL,
                    "its pixels are %s, which have no agreed range to scale to 8 bits. In fields=, "
                    "pass feedd.Image(to_8_bits=\"clip\") to cut values off at 0 and 255 as Pillow "
                    "does, or feedd.Array() for the values",
                    dtype_text(image->index_dtype));
    return 0;
}

static bool is_grey(enum image_mode mode)
{
    return mode == PIL_L || mode == PIL_LA || mode == PIL_I16 || mode == PIL_I || mode == PIL_F;
}

/* Unsupported: modes 1 and P (Pillow dithers), other colour spaces, palette or colour-key alpha. */
static bool can_convert(const struct stored_image *image, enum image_mode mode, enum row_form form)
{
    if (form == ROWS_ARRAY && mode_has_alpha(mode) &&
        (image->has_transparency || image->mode == PIL_PA))
        return false;
    /* CMYK comes back to RGB without loss. */
    return is_grey(mode) || mode == PIL_RGB || mode == PIL_RGBA ||
           (form == ROWS_RGB && mode == PIL_CMYK);
}

static struct conversion to_mode(const struct stored_image *image, enum image_mode mode,
                                 enum row_form form)
{
    struct pixel_type to = form == ROWS_RGB ? RGB_PIXEL : mode_pixel(mode);
    bool keeps_alpha = form == ROWS_ARRAY && mode_has_alpha(mode);
    if (form == ROWS_INDICES && mode_has_alpha(mode))
        to.channels--;
    bool needs_array = is_deep(image) || (keeps_alpha && mode_has_alpha(image->mode));
    struct conversion conversion = unconverted(image, needs_array ? ROWS_ARRAY : ROWS_RGB);
    conversion.to = to;
    if (conversion.from.channels < 3)
        conversion.kind = CONVERT_FIRST_CHANNEL;
    else if (is_grey(mode))
        conversion.kind = mode == PIL_F ? CONVERT_FLOAT_LUMA : CONVERT_LUMA;
    else if (keeps_alpha)
        conversion.kind = CONVERT_ADD_ALPHA;
    return conversion;
}

int conversion_plan(const struct encoded_image *file, const struct stored_image *image,
                    struct conversion *conversion, struct error *error)
{
    enum image_mode mode = file->mode ? mode_named(file->mode, strlen(file->mode)) : image->mode;
    bool keeps_values = mode == image->mode || (mode == PIL_P && image->mode == PIL_L);
    if (!keeps_values && !can_convert(image, mode, file->form))
        return fail(error, EINVAL,
                    "its column asks for mode '%s', and feedd cannot convert this image to that "
                    "from mode '%s'. Save the images in that mode, or cast the column to "
                    "datasets.Image() without a mode",
                    file->mode, mode_name(image->mode));
    if (file->form == ROWS_RGB && is_deep(image))
        return plan_to_8_bits(image, file->to_8_bits, conversion, error);
    *conversion = keeps_values ? unconverted(image, file->form) : to_mode(image, mode, file->form);
    return 0;
}

#define LOAD_EACH(type)                                 \
    for (size_t i = 0; i < count; i++) {                \
        type sample;                                    \
        memcpy(&sample, in + i * step, sizeof(sample)); \
        levels[i] = (double)sample;                     \
    }

static void load_first_channel(struct pixel_type from, const uint8_t *in, size_t count,
                               double *levels)
{
    size_t step = pixel_bytes(from);
    switch (from.dtype) {
    case DTYPE_UINT16:
        LOAD_EACH(uint16_t);
        break;
    case DTYPE_INT32:
        LOAD_EACH(int32_t);
        break;
    case DTYPE_UINT32:
        LOAD_EACH(uint32_t);
        break;
    case DTYPE_INT64:
        LOAD_EACH(int64_t);
        break;
    case DTYPE_FLOAT32:
        LOAD_EACH(float);
        break;
    case DTYPE_FLOAT64:
        LOAD_EACH(double);
        break;
    default:
        LOAD_EACH(uint8_t);
    }
}

/* The weights of ITU-R 601, in Pillow's arithmetic. */
static void load_levels(const struct conversion *conversion, const uint8_t *in, size_t count,
                        double *levels)
{
    size_t step = conversion->from.channels;
    if (conversion->kind == CONVERT_LUMA) {
        for (size_t i = 0; i < count; i++, in += step)
            levels[i] = (in[0] * 19595 + in[1] * 38470 + in[2] * 7471 + 0x8000) >> 16;
    } else if (conversion->kind == CONVERT_FLOAT_LUMA) {
        for (size_t i = 0; i < count; i++, in += step)
            levels[i] = (float)(in[0] * 299 + in[1] * 587 + in[2] * 114) / 1000;
    } else {
        load_first_channel(conversion->from, in, count, levels);
    }
}

/* NaN gives `least`. */
static inline int32_t clipped(double level, double least, double most)
{
    level = level > least ? level : least;
    return (int32_t)(level < most ? level : most);
}

static void store_levels(const struct conversion *conversion, const double *levels, size_t count,
                         uint8_t *out)
{
    struct pixel_type to = conversion->to;
    if (to.dtype == DTYPE_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            memcpy(out + 4 * i, &(float){(float)levels[i]}, 4);
    } else if (to.dtype == DTYPE_INT32) {
        for (size_t i = 0; i < count; i++)
            memcpy(out + 4 * i, &(int32_t){clipped(levels[i], INT32_MIN, INT32_MAX)}, 4);
    } else if (to.dtype == DTYPE_UINT16) {
        /* Pillow takes F to I;16 by way of L. */
        double most = dtype_is_float(conversion->from.dtype) ? UINT8_MAX : UINT16_MAX;
        for (size_t i = 0; i < count; i++)
            memcpy(out + 2 * i, &(uint16_t){(uint16_t)clipped(levels[i], 0, most)}, 2);
    } else if (to.channels < 3) {
        for (size_t i = 0; i < count; i++, out += to.channels)
            out[0] = (uint8_t)clipped(levels[i], 0, UINT8_MAX);
    } else {
        for (size_t i = 0; i < count; i++, out += to.channels)
            memset(out, clipped(levels[i], 0, UINT8_MAX), IMAGE_CHANNELS);
    }
}

static bool has_alpha(struct pixel_type type)
{
    return type.dtype == DTYPE_UINT8 && type.channels % 2 == 0;
}

static void convert_row(const struct conversion *conversion, const uint8_t *in, size_t width,
                        uint8_t *out)
{
    size_t in_step = pixel_bytes(conversion->from), out_step = pixel_bytes(conversion->to);
    if (conversion->kind == CONVERT_ADD_ALPHA) {
        for (size_t x = 0; x < width; x++)
            memcpy(out + x * out_step, in + x * in_step, IMAGE_CHANNELS);
    } else {
        double levels[CHUNK_PIXELS];
        for (size_t x = 0; x < width; x += CHUNK_PIXELS) {
            size_t count = MIN(width - x, CHUNK_PIXELS);
            load_levels(conversion, in + x * in_step, count, levels);
            store_levels(conversion, levels, count, out + x * out_step);
        }
    }
    for (size_t x = 1; has_alpha(conversion->to) && x <= width; x++)
        out[x * out_step - 1] = has_alpha(conversion->from) ? in[x * in_step - 1] : UINT8_MAX;
}

static void put_rows(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    const struct converter *converter = CONTAINER_OF(sink, struct converter, sink);
    for (size_t y = 0; y < count; y++)
        convert_row(&converter->conversion, rows + y * stride, converter->width,
                    strip_add_row(converter->strip));
}

struct converter converter_for(struct conversion conversion, uint32_t width, struct strip *strip)
{
    return (struct converter){{put_rows}, conversion, width, strip};
}
