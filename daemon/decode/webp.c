/* WebP through libwebp. Of an animation, the first frame on a black canvas. */
#include <webp/decode.h>
#include <webp/demux.h>

#include "base/large_buffer.h"
#include "common/util.h"
#include "decode/bytes.h"
#include "decode/codec.h"

/* Extra pixels around the crop, as chroma upsampling treats the window's edges as the image's. */
#define MARGIN 2

struct webp {
    WebPData bitstream;
    struct image_rect frame; /* on the canvas */
};

/* libwebp reports some failed allocations as corrupt data, so check errno too. */
static int fail_webp(VP8StatusCode status, struct error *error)
{
    if (status == VP8_STATUS_OUT_OF_MEMORY || errno == ENOMEM)
        return fail_no_memory(error);
    if (status == VP8_STATUS_NOT_ENOUGH_DATA)
        return fail_truncated(error);
    if (status == VP8_STATUS_UNSUPPORTED_FEATURE)
        return fail(error, EBADMSG, "it uses a feature that libwebp lacks");
    return fail(error, EBADMSG, "the data is corrupt");
}

static bool webp_matches(const uint8_t *data, size_t size)
{
    return STARTS_WITH(data, size, "RIFF") && has_bytes_at(data, size, 8, "WEBP", 4);
}

static WebPData find_chunk(const WebPDemuxer *demuxer, const char *type)
{
    WebPChunkIterator iterator;
    WebPData chunk =
        WebPDemuxGetChunk(demuxer, type, 1, &iterator) ? iterator.chunk : (WebPData){0};
    WebPDemuxReleaseChunkIterator(&iterator);
    return chunk;
}

static enum orientation read_orientation(const WebPDemuxer *demuxer)
{
    WebPData exif = find_chunk(demuxer, "EXIF"), xmp = find_chunk(demuxer, "XMP ");
    return find_orientation(&(struct metadata){
        .exif = exif.bytes, .exif_size = exif.size, .xmp = xmp.bytes, .xmp_size = xmp.size});
}

static size_t scratch_bytes(struct image_rect frame, const WebPBitstreamFeatures *features)
{
    const int lossy = 1;
    size_t pixels = (size_t)frame.width * frame.height;
    size_t bytes = pixels * 4 + 64 * KIB + (size_t)frame.width * 256;
    if (features->format == lossy && !features->has_alpha)
        return bytes;
    /*
     * Lossless data, including a lossy image's alpha, needs a whole ARGB image, its transform
     * images, and up to 20 KiB for each set of Huffman tables. Encoders write at most one set per
     * several hundred pixels, and 2,600 sets in all.
     */
    return bytes + pixels * 6 + MIN(pixels / 512 + 16, 2600) * 20 * KIB;
}

static int read_first_frame(struct webp *webp, const WebPDemuxer *demuxer,
                            struct stored_image *image, struct error *error)
{
    image->size.width = WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_WIDTH);
    image->size.height = WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_HEIGHT);
    int r = check_image_size(image->size, error);
    if (r < 0)
        return r;
    WebPIterator frame;
    if (!WebPDemuxGetFrame(demuxer, 1, &frame))
        return fail(error, EBADMSG, "it has no frame");
    webp->bitstream = frame.fragment;
    webp->frame = (struct image_rect){frame.x_offset, frame.y_offset, frame.width, frame.height};
    WebPDemuxReleaseIterator(&frame);

    WebPBitstreamFeatures features;
    VP8StatusCode status = WebPGetFeatures(webp->bitstream.bytes, webp->bitstream.size, &features);
    if (status != VP8_STATUS_OK)
        return fail_webp(status, error);
    image->scratch_bytes = scratch_bytes(webp->frame, &features);
    /* In an animation, the container's alpha flag covers all frames. */
    uint32_t flags = WebPDemuxGetI(demuxer, WEBP_FF_FORMAT_FLAGS);
    bool has_alpha = flags & ANIMATION_FLAG ? (flags & ALPHA_FLAG) != 0 : features.has_alpha;
    image->mode = has_alpha ? PIL_RGBA : PIL_RGB;
    return 0;
}

static int webp_open(void *state, const struct encoded_image *file, struct stored_image *image,
                     struct error *error)
{
    if (load_le32(file->data + 4) > file->size - 8)
        return fail_truncated(error);
    errno = 0;
    WebPDemuxer *demuxer = WebPDemux(&(WebPData){file->data, file->size});
    if (!demuxer)
        return fail_webp(VP8_STATUS_BITSTREAM_ERROR, error);
    if (file->exif_transpose)
        image->orientation = read_orientation(demuxer);
    int r = read_first_frame(state, demuxer, image, error);
    WebPDemuxDelete(demuxer);
    return r;
}

/* Adds MARGIN, and rounds the corner down to even coordinates as libwebp requires. */
static struct image_rect widen(struct image_rect crop)
{
    uint32_t x = (crop.x - MIN(crop.x, MARGIN)) & ~1U, y = (crop.y - MIN(crop.y, MARGIN)) & ~1U;
    return (struct image_rect){x, y, crop.x + crop.width + MARGIN - x,
                               crop.y + crop.height + MARGIN - y};
}

static int decode_window(const struct webp *webp, struct image_rect window, size_t channels,
                         uint8_t *pixels, struct error *error)
{
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return fail(error, ELIBBAD, "libwebp is not the version that feedd was built for");
    config.options.use_cropping = 1;
    config.options.crop_left = (int)(window.x - webp->frame.x);
    config.options.crop_top = (int)(window.y - webp->frame.y);
    config.options.crop_width = (int)window.width;
    config.options.crop_height = (int)window.height;
    config.output.colorspace = channels == 4 ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){
        .rgba = pixels,
        .stride = (int)(window.width * channels),
        .size = (size_t)window.width * window.height * channels,
    };
    errno = 0;
    VP8StatusCode status = WebPDecode(webp->bitstream.bytes, webp->bitstream.size, &config);
    return status == VP8_STATUS_OK ? 0 : fail_webp(status, error);
}

static int webp_read(void *state, const struct row_request *request, struct error *error)
{
    const struct webp *webp = state;
    struct image_rect crop = request->crop;
    size_t channels = request->pixel_bytes;
    struct image_rect shown = rect_overlap(crop, webp->frame);
    struct image_rect window = rect_overlap(widen(crop), webp->frame);
    AUTO(strip) struct strip *strip = strip_for(request);
    AUTO_FREE uint8_t *pixels =
        large_buffer_new((size_t)window.width * window.height * channels + 1);
    if (!strip || !pixels)
        return fail_no_memory(error);
    int r = shown.width ? decode_window(webp, window, channels, pixels, error) : 0;
    if (r < 0)
        return r;

    for (uint32_t y = crop.y; y < crop.y + crop.height; y++) {
        uint8_t *row = strip_add_row(strip);
        bool in_frame = y >= shown.y && y < shown.y + shown.height;
        if (!in_frame || shown.width < crop.width)
            memset(row, 0, (size_t)crop.width * channels);
        if (!in_frame)
            continue;
        size_t first = (size_t)(y - window.y) * window.width + (shown.x - window.x);
        memcpy(row + (size_t)(shown.x - crop.x) * channels, pixels + first * channels,
               (size_t)shown.width * channels);
    }
    strip_flush(strip);
    return 0;
}

const struct codec webp_codec = {
    .name = "WebP",
    .state_size = sizeof(struct webp),
    .matches = webp_matches,
    .open = webp_open,
    .read = webp_read,
};
