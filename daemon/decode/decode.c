#include "decode/decode.h"

#include <assert.h>

#include "common/util.h"
#include "decode/baseline/baseline.h"
#include "decode/codec.h"
#include "decode/convert.h"
#include "decode/file_kind.h"
#include "decode/turn.h"

/*
 * The first match wins. pillow_codec precedes BMP: its data starts with a width, which may be "BM".
 */
static const struct codec *const codecs[] = {
    &jpeg_codec, &png_codec,    &webp_codec, &tiff_codec,
    &gif_codec,  &pillow_codec, &bmp_codec,  &pnm_codec,
};

static const struct pixel_kernels *selected_kernels;

struct decoder {
    struct baseline *baseline; /* NULL without kernels */
    struct encoded_image file;
    struct stored_image image;
    struct conversion conversion;
    const struct codec *codec; /* NULL unless an image is open */
    void *state;               /* the codec's state; NULL while `baseline` decodes */
};

void decoder_select_kernels(enum simd_level level)
{
    selected_kernels = baseline_kernels(level);
}

bool decoder_has_seek_tables(void)
{
    return selected_kernels;
}

struct decoder *decoder_new(void)
{
    AUTO_FREE struct decoder *decoder = calloc(1, sizeof(*decoder));
    if (decoder && selected_kernels && !(decoder->baseline = baseline_new(selected_kernels)))
        return NULL;
    return TAKE(decoder);
}

static void close_image(struct decoder *decoder)
{
    if (decoder->state && decoder->codec->close)
        decoder->codec->close(decoder->state);
    free(TAKE(decoder->state));
    decoder->codec = NULL;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    close_image(decoder);
    baseline_free(decoder->baseline);
    free(decoder);
}

static int abandon_image(struct decoder *decoder, struct error *error)
{
    if (error->code != -EINVAL)
        error_prefix(error, "cannot decode %s", decoder->codec->name);
    close_image(decoder);
    return error->code;
}

static const struct codec *find_codec(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < ARRAY_SIZE(codecs); i++)
        if (codecs[i]->matches(data, size))
            return codecs[i];
    return NULL;
}

static int fail_stale(struct error *error)
{
    return fail(error, ESTALE, "its seek table does not fit it");
}

static int open_with_codec(struct decoder *decoder, struct error *error)
{
    decoder->image = (struct stored_image){0};
    if (!(decoder->state = calloc(1, decoder->codec->state_size)))
        return fail_no_memory(error);
    return decoder->codec->open(decoder->state, &decoder->file, &decoder->image, error);
}

/* Our own JPEG decoder gives RGB even for grey, so an array is left to libjpeg-turbo. */
static bool open_with_baseline(struct decoder *decoder)
{
    return decoder->baseline && baseline_open(decoder->baseline, &decoder->file, &decoder->image) &&
           decoder->file.form != ROWS_ARRAY;
}

static struct image_header header_of(const struct decoder *decoder)
{
    const struct stored_image *image = &decoder->image;
    const struct conversion *conversion = &decoder->conversion;
    struct image_size size = turned_size(image->size, image->orientation);
    size_t scratch = image->scratch_bytes, stored_bytes = pixel_bytes(conversion->from);
    if (decoder->state) /* CMYK has four bytes a pixel until it is converted in place */
        scratch += strip_bytes(image->size.width * MAX(stored_bytes, 4));
    if (image->orientation > ORIENTATION_UPRIGHT)
        scratch += turner_bytes(size, stored_bytes);
    if (conversion->kind != CONVERT_NOTHING)
        scratch += strip_bytes(size.width * pixel_bytes(conversion->to));
    return (struct image_header){size, scratch, conversion->to, image->copy_bytes};
}

int decoder_open(struct decoder *decoder, const struct encoded_image *file,
                 struct image_header *header, struct error *error)
{
    close_image(decoder);
    decoder->file = *file;
    if (open_with_baseline(decoder))
        decoder->codec = &jpeg_codec;
    else if (file->table)
        return fail_stale(error);
    else if (!(decoder->codec = find_codec(file->data, file->size)))
        return fail_foreign_file(file->data, file->size, error);
    else if (open_with_codec(decoder, error) < 0)
        return abandon_image(decoder, error);

    struct stored_image *image = &decoder->image;
    if (!image->array.dtype)
        image->array = mode_pixel(image->mode);
    if (conversion_plan(file, image, &decoder->conversion, error) < 0)
        return abandon_image(decoder, error);
    *header = header_of(decoder);
    return 0;
}

static int read_stored(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                       struct error *error)
{
    if (!decoder->state) {
        int r = baseline_read(decoder->baseline, crop, sink);
        if (r != -ENOTSUP)
            return r == -ENOMEM ? fail_no_memory(error) : r < 0 ? fail_stale(error) : 0;
        if (open_with_codec(decoder, error) < 0)
            return error->code;
    }
    const struct conversion *conversion = &decoder->conversion;
    struct row_request request = {crop, conversion->form, pixel_bytes(conversion->from), sink};
    return decoder->codec->read(decoder->state, &request, error);
}

static int read_upright(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                        struct error *error)
{
    const struct stored_image *image = &decoder->image;
    if (image->orientation <= ORIENTATION_UPRIGHT)
        return read_stored(decoder, crop, sink, error);
    struct image_rect stored = stored_rect(crop, image->size, image->orientation);
    AUTO(turner)
    struct turner *turner =
        turner_new(stored, image->orientation, pixel_bytes(decoder->conversion.from));
    if (!turner)
        return fail_no_memory(error);
    int r = read_stored(decoder, stored, turner_sink(turner), error);
    if (r < 0)
        return r;
    return turner_send(turner, sink, error);
}

static int read_converted(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                          struct error *error)
{
    if (decoder->conversion.kind == CONVERT_NOTHING)
        return read_upright(decoder, crop, sink, error);
    AUTO(strip)
    struct strip *strip = strip_new(sink, crop.width * pixel_bytes(decoder->conversion.to), 0);
    if (!strip)
        return fail_no_memory(error);
    struct converter converter = converter_for(decoder->conversion, crop.width, strip);
    int r = read_upright(decoder, crop, &converter.sink, error);
    if (r == 0)
        strip_flush(strip);
    return r;
}

int decoder_read(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                 struct error *error)
{
    assert(decoder->codec);
    struct image_size size = turned_size(decoder->image.size, decoder->image.orientation);
    assert(crop.width > 0 && (uint64_t)crop.x + crop.width <= size.width);
    assert(crop.height > 0 && (uint64_t)crop.y + crop.height <= size.height);
    (void)size;

    if (read_converted(decoder, crop, sink, error) < 0)
        return abandon_image(decoder, error);
    close_image(decoder);
    return 0;
}

const struct seek_table *decoder_new_table(const struct decoder *decoder)
{
    return decoder->baseline ? baseline_new_table(decoder->baseline) : NULL;
}
