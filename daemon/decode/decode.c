#include "decode/decode.h"

#include <assert.h>

#include "common/util.h"
#include "decode/codec.h"
#include "decode/foreign.h"
#include "decode/turn.h"

static const struct codec *const codecs[] = {
    &jpeg_codec, &png_codec, &webp_codec, &tiff_codec, &bmp_codec, &pnm_codec,
};

struct decoder {
    const struct codec *codec; /* NULL unless an image is open */
    void *state;
    struct stored_image image;
};

struct decoder *decoder_new(void)
{
    return calloc(1, sizeof(struct decoder));
}

static void close_image(struct decoder *decoder)
{
    if (decoder->codec && decoder->codec->close)
        decoder->codec->close(decoder->state);
    free(decoder->state);
    *decoder = (struct decoder){0};
}

void decoder_free(struct decoder *decoder)
{
    if (decoder)
        close_image(decoder);
    free(decoder);
}

static int abandon_image(struct decoder *decoder, struct error *error)
{
    int code = error_prefix(error, "cannot decode %s", decoder->codec->name);
    close_image(decoder);
    return code;
}

static const struct codec *find_codec(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < ARRAY_SIZE(codecs); i++)
        if (codecs[i]->matches(data, size))
            return codecs[i];
    return NULL;
}

int decoder_open(struct decoder *decoder, const uint8_t *data, size_t size, bool exif_transpose,
                 struct image_header *header, struct error *error)
{
    close_image(decoder);
    const struct codec *codec = find_codec(data, size);
    if (!codec)
        return fail_foreign_file(data, size, error);
    decoder->state = calloc(1, codec->state_size);
    if (!decoder->state)
        return fail_no_memory(error);
    decoder->codec = codec;

    struct encoded_image file = {data, size, exif_transpose};
    struct stored_image *image = &decoder->image;
    if (codec->open(decoder->state, &file, image, error) < 0)
        return abandon_image(decoder, error);

    header->size = turned_size(image->size, image->orientation);
    header->scratch_bytes = image->scratch_bytes;
    if (image->orientation > ORIENTATION_UPRIGHT)
        header->scratch_bytes += turner_bytes(header->size);
    return 0;
}

static int read_turned(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                       struct error *error)
{
    const struct stored_image *image = &decoder->image;
    struct image_rect stored = stored_rect(crop, image->size, image->orientation);
    AUTO(turner) struct turner *turner = turner_new(stored, image->orientation);
    if (!turner)
        return fail_no_memory(error);
    int r = decoder->codec->read(decoder->state, stored, turner_sink(turner), error);
    if (r < 0)
        return r;
    return turner_send(turner, sink, error);
}

int decoder_read(struct decoder *decoder, struct image_rect crop, struct row_sink *sink,
                 struct error *error)
{
    assert(decoder->codec);
    struct image_size size = turned_size(decoder->image.size, decoder->image.orientation);
    assert(crop.width > 0 && (uint64_t)crop.x + crop.width <= size.width);
    assert(crop.height > 0 && (uint64_t)crop.y + crop.height <= size.height);
    (void)size;

    int r = decoder->image.orientation > ORIENTATION_UPRIGHT
                ? read_turned(decoder, crop, sink, error)
                : decoder->codec->read(decoder->state, crop, sink, error);
    if (r < 0)
        return abandon_image(decoder, error);
    close_image(decoder);
    return 0;
}
