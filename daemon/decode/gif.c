/* The first frame of a GIF, through giflib, on the canvas that Pillow gives it. */
#include <gif_lib.h>

#include "base/large_buffer.h"
#include "common/util.h"
#include "decode/bytes.h"
#include "decode/codec.h"
#include "decode/pixels.h"

/* An LZW code expands to at most 4,096 pixels (the table's size), and such a code takes 12 bits. */
#define MAX_PIXELS_PER_BYTE 4096

struct gif {
    GifFileType *handle;
    const uint8_t *data;
    size_t size, position;
    bool ran_out;
    struct image_rect frame; /* on the canvas */
    int transparent_index;
    struct pixel_format format;
};

static bool gif_matches(const uint8_t *data, size_t size)
{
    return STARTS_WITH(data, size, "GIF87a") || STARTS_WITH(data, size, "GIF89a");
}

static int supply_bytes(GifFileType *handle, GifByteType *destination, int wanted)
{
    struct gif *gif = handle->UserData;
    size_t count = MIN((size_t)wanted, gif->size - gif->position);
    memcpy(destination, gif->data + gif->position, count);
    gif->position += count;
    gif->ran_out |= count < (size_t)wanted;
    return (int)count;
}

/* DGifOpen() reports a failed allocation as a missing screen descriptor, so check errno too. */
static int fail_gif(const struct gif *gif, int code, struct error *error)
{
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM || errno == ENOMEM)
        return fail_no_memory(error);
    if (gif->ran_out)
        return fail_truncated(error);
    return fail(error, EBADMSG, "%s", GifErrorString(code) ?: "the data is corrupt");
}

static bool read_extension(struct gif *gif)
{
    int kind;
    GifByteType *block; /* its length, and then its bytes */
    if (!DGifGetExtension(gif->handle, &kind, &block))
        return false;
    if (kind == GRAPHICS_EXT_FUNC_CODE && block && block[0] >= 4 && block[1] & 1)
        gif->transparent_index = block[4];
    while (block) {
        if (!DGifGetExtensionNext(gif->handle, &block))
            return false;
    }
    return true;
}

static int read_to_first_frame(struct gif *gif, struct error *error)
{
    GifFileType *handle = gif->handle;
    for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
        /* Pillow skips stray bytes between records. */
        if (!DGifGetRecordType(handle, &record) && handle->Error != D_GIF_ERR_WRONG_RECORD)
            return fail_gif(gif, handle->Error, error);
        if (record == TERMINATE_RECORD_TYPE)
            return fail(error, EBADMSG, "it has no frame");
        if (record == EXTENSION_RECORD_TYPE && !read_extension(gif))
            return fail_gif(gif, handle->Error, error);
    }
    if (!DGifGetImageDesc(handle))
        return fail_gif(gif, handle->Error, error);
    const GifImageDesc *frame = &handle->Image;
    gif->frame = (struct image_rect){frame->Left, frame->Top, frame->Width, frame->Height};
    return check_image_size((struct image_size){frame->Width, frame->Height}, error);
}

/* Walks the frame's blocks without decoding them, to find truncation whatever the crop. */
static bool frame_is_whole(const struct gif *gif)
{
    size_t at = gif->position;
    while (at < gif->size && gif->data[at] > 0)
        at += 1 + gif->data[at];
    /* The zeros that pad a cut download read as the empty block that ends a frame. */
    bool is_padded = at + 1 < gif->size && is_all_zero(gif->data + at, gif->size - at);
    return at < gif->size && !is_padded &&
           (uint64_t)gif->frame.width * gif->frame.height / MAX_PIXELS_PER_BYTE <=
               at - gif->position;
}

static bool is_grey_ramp(const ColorMapObject *map)
{
    for (int i = 0; map && i < map->ColorCount; i++) {
        if (map->Colors[i].Red != i || map->Colors[i].Green != i || map->Colors[i].Blue != i)
            return false;
    }
    return true;
}

static void read_palette(struct gif *gif)
{
    /* Pillow treats a palette of the greys 0, 1, 2 and so on as no palette. */
    const ColorMapObject *local = gif->handle->Image.ColorMap;
    const ColorMapObject *map = is_grey_ramp(local) ? gif->handle->SColorMap : local;
    gif->format = (struct pixel_format){COLOR_INDEXED, PIL_P, .bits = 8, .samples = 1};
    if (is_grey_ramp(map)) {
        pixel_format_set_grey(&gif->format, false);
        return;
    }
    for (int i = 0; i < map->ColorCount; i++)
        memcpy(gif->format.palette[i], &map->Colors[i], IMAGE_CHANNELS);
}

static int gif_open(void *state, const struct encoded_image *file, struct stored_image *image,
                    struct error *error)
{
    struct gif *gif = state;
    gif->data = file->data;
    gif->size = file->size;
    gif->transparent_index = NO_TRANSPARENT_COLOR;
    int code = errno = 0;
    if (!(gif->handle = DGifOpen(gif, supply_bytes, &code)))
        return fail_gif(gif, code, error);
    if (read_to_first_frame(gif, error) < 0)
        return error->code;
    /* Pillow grows the screen to hold the frame. */
    struct image_rect screen = {0, 0, gif->handle->SWidth, gif->handle->SHeight};
    struct image_rect canvas = rect_around(screen, gif->frame);
    image->size = (struct image_size){canvas.width, canvas.height};
    if (check_image_size(image->size, error) < 0)
        return error->code;
    if (!frame_is_whole(gif))
        return fail_truncated(error);

    read_palette(gif);
    pixel_format_describe(&gif->format, image);
    image->has_transparency = gif->transparent_index != NO_TRANSPARENT_COLOR;
    image->scratch_bytes = (size_t)canvas.width * (canvas.height + 1);
    return 0;
}

/* Decodes the frame's next line, which is row `y` of the canvas, into the crop's `indices`. */
static bool read_line(const struct gif *gif, uint32_t y, struct image_rect crop, uint8_t *line,
                      uint8_t *indices)
{
    if (!DGifGetLine(gif->handle, line, (int)gif->frame.width))
        return false;
    struct image_rect part =
        rect_overlap(crop, (struct image_rect){gif->frame.x, y, gif->frame.width, 1});
    if (part.width)
        memcpy(indices + (size_t)(y - crop.y) * crop.width + (part.x - crop.x),
               line + (part.x - gif->frame.x), part.width);
    return true;
}

static bool read_frame(const struct gif *gif, struct image_rect crop, uint8_t *line,
                       uint8_t *indices)
{
    static const struct pass {
        uint32_t first, step;
    } sequential[] = {{0, 1}}, interlaced[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}};
    bool is_interlaced = gif->handle->Image.Interlace;
    const struct pass *passes = is_interlaced ? interlaced : sequential;
    uint32_t end = gif->frame.y + gif->frame.height;
    for (size_t left = is_interlaced ? ARRAY_SIZE(interlaced) : 1; left > 0; left--, passes++) {
        if (left == 1) /* the last pass can stop at the crop's bottom */
            end = MIN(end, crop.y + crop.height);
        for (uint32_t y = gif->frame.y + passes->first; y < end; y += passes->step) {
            if (!read_line(gif, y, crop, line, indices))
                return false;
        }
    }
    return true;
}

static int gif_read(void *state, const struct row_request *request, struct error *error)
{
    const struct gif *gif = state;
    struct image_rect crop = request->crop;
    size_t count = (size_t)crop.width * crop.height;
    AUTO(strip) struct strip *strip = strip_for(request);
    AUTO_FREE uint8_t *indices = large_buffer_new(count + gif->frame.width);
    if (!strip || !indices)
        return fail_no_memory(error);
    /* Around the frame, Pillow has the transparent index or 0, and not the background colour. */
    memset(indices, MAX(gif->transparent_index, 0), count + gif->frame.width);
    errno = 0;
    if (!read_frame(gif, crop, indices + count, indices))
        return fail_gif(gif, gif->handle->Error, error);
    for (size_t y = 0; y < crop.height; y++)
        pixels_convert(&gif->format, request->form, indices + y * crop.width, 0, crop.width,
                       strip_add_row(strip));
    strip_flush(strip);
    return 0;
}

static void gif_close(void *state)
{
    const struct gif *gif = state;
    if (gif->handle)
        DGifCloseFile(gif->handle, NULL);
}

const struct codec gif_codec = {
    .name = "GIF",
    .state_size = sizeof(struct gif),
    .matches = gif_matches,
    .open = gif_open,
    .read = gif_read,
    .close = gif_close,
};
