/*
 * The first page of a TIFF, through libtiff. A block is a tile or one of TIFF's strips, and a band
 * is a row of blocks. Only the blocks under the crop are decoded, a band at a time.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <tiffio.h>

#include "common/error.h"
#include "common/util.h"
#include "decode/bytes.h"
#include "decode/codec.h"
#include "decode/tiff_format.h"

/* IMAGE_MAX_PIXELS of 16-bit RGBA. Only a damaged sample count gives a larger band. */
#define MAX_BAND_BYTES (8 * (uint64_t)IMAGE_MAX_PIXELS)

/* A TIFF in memory that libtiff has open, and the library's error messages about it. */
struct tiff_file {
    TIFF *handle;
    const uint8_t *data;
    uint64_t size, position;
    bool out_of_memory;
    char complaint[256]; /* the first error, or warning of invented pixels */
};

static tmsize_t read_bytes(thandle_t handle, void *destination, tmsize_t size)
{
    struct tiff_file *file = handle;
    if (size < 0 || file->position >= file->size)
        return 0;
    size_t count = MIN((uint64_t)size, file->size - file->position);
    memcpy(destination, file->data + file->position, count);
    file->position += count;
    return (tmsize_t)count;
}

static tmsize_t refuse_write(thandle_t handle, void *source, tmsize_t size)
{
    return -1;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    struct tiff_file *file = handle;
    uint64_t base = whence == SEEK_CUR ? file->position : whence == SEEK_END ? file->size : 0;
    return file->position = base + offset;
}

static int keep_open(thandle_t handle)
{
    return 0;
}

static toff_t file_size(thandle_t handle)
{
    return ((struct tiff_file *)handle)->size;
}

/* libtiff has no error codes: only errno tells a failed allocation from damage. */
__attribute__((format(printf, 4, 0))) static int
on_error(TIFF *handle, void *state, const char *module, const char *format, va_list args)
{
    struct tiff_file *file = state;
    file->out_of_memory |= errno == ENOMEM;
    if (!file->complaint[0])
        vsnprintf(file->complaint, sizeof(file->complaint), format, args);
    return 1;
}

/* Most warnings concern tags. These mean that the fax or JPEG codec made up missing pixels. */
static bool means_invented_pixels(const char *warning)
{
    static const char *const signs[] = {
        "remature",       "Line length mismatch",          "bad Huffman code",
        "instead of RST", "Improper JPEG strip/tile size",
    };
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        if (strstr(warning, signs[i]))
            return true;
    return false;
}

__attribute__((format(printf, 4, 0))) static int
on_warning(TIFF *handle, void *state, const char *module, const char *format, va_list args)
{
    struct tiff_file *file = state;
    file->out_of_memory |= errno == ENOMEM;
    char text[sizeof(file->complaint)];
    vsnprintf(text, sizeof(text), format, args);
    if (!file->complaint[0] && means_invented_pixels(text))
        memcpy(file->complaint, text, sizeof(text));
    return 1;
}

/* A few messages bypass a file's own handlers. */
static void silence_library(void)
{
    TIFFSetErrorHandler(NULL);
    TIFFSetWarningHandler(NULL);
}

/*
 * Call this and tiff_file_end() around each libtiff call, since libtiff may report damage and still
 * return success. The latter returns 0, -EBADMSG or -ENOMEM.
 */
static void tiff_file_begin(struct tiff_file *file)
{
    file->complaint[0] = '\0';
    errno = 0;
}

static int tiff_file_end(struct tiff_file *file, bool succeeded, struct error *error)
{
    if (file->out_of_memory || (!succeeded && errno == ENOMEM))
        return fail_no_memory(error);
    if (file->complaint[0])
        return fail(error, EBADMSG, "%s", file->complaint);
    return succeeded ? 0 : fail(error, EBADMSG, "the data is corrupt");
}

/* Returns 0, -EBADMSG or -ENOMEM. `file` starts zeroed and must not move. Always close it. */
static int tiff_file_open(struct tiff_file *file, const uint8_t *data, size_t size,
                          struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_library);

    file->data = data;
    file->size = size;
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return fail_no_memory(error);
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, file);
    tiff_file_begin(file);
    file->handle = TIFFClientOpenExt("image", "rm", file, read_bytes, refuse_write, seek, keep_open,
                                     file_size, NULL, NULL, options);
    /* libtiff silently drops a tag that it has no memory for, and may crash on that later. */
    file->out_of_memory |= errno == ENOMEM;
    TIFFOpenOptionsFree(options);
    if (file->handle)
        file->complaint[0] = '\0'; /* any error was about a tag that libtiff can ignore */
    return tiff_file_end(file, file->handle != NULL, error);
}

static void tiff_file_close(struct tiff_file *file)
{
    if (file->handle)
        TIFFClose(file->handle);
    file->handle = NULL;
}

struct tiff {
    struct tiff_file file;
    struct tiff_format format;
    struct image_size size, block;
    bool tiled;
    uint32_t planes;               /* how many planes are read */
    size_t row_bytes, block_bytes; /* in one plane of one block */
};

static bool tiff_matches(const uint8_t *data, size_t size)
{
    return STARTS_WITH(data, size, "II*\0") || STARTS_WITH(data, size, "MM\0*") ||
           STARTS_WITH(data, size, "II+\0") || STARTS_WITH(data, size, "MM\0+");
}

static enum orientation read_orientation(TIFF *handle)
{
    uint16_t number;
    if (TIFFGetField(handle, TIFFTAG_ORIENTATION, &number))
        return orientation_from_number(number);
    uint32_t size;
    const uint8_t *xmp;
    if (TIFFGetField(handle, TIFFTAG_XMLPACKET, &size, &xmp))
        return find_orientation(&(struct metadata){.xmp = xmp, .xmp_size = size});
    return ORIENTATION_UNSTATED;
}

static size_t band_bytes(const struct tiff *tiff)
{
    size_t columns = div_round_up(tiff->size.width, tiff->block.width);
    if (tiff->format.through_rgba)
        return columns * tiff->block.width * tiff->block.height * sizeof(uint32_t);
    return columns * tiff->planes * tiff->block_bytes;
}

static int read_geometry(struct tiff *tiff, struct error *error)
{
    TIFF *handle = tiff->file.handle;
    struct pixel_format *pixels = &tiff->format.pixels;
    tiff->tiled = TIFFIsTiled(handle);
    tiff->block = tiff->size;
    if (tiff->tiled) {
        TIFFGetField(handle, TIFFTAG_TILEWIDTH, &tiff->block.width);
        TIFFGetField(handle, TIFFTAG_TILELENGTH, &tiff->block.height);
    } else {
        TIFFGetField(handle, TIFFTAG_ROWSPERSTRIP, &tiff->block.height);
        tiff->block.height = MIN(tiff->block.height, tiff->size.height);
    }
    if (check_image_size(tiff->block, error) < 0)
        return error_prefix(error, "a tile or strip");

    uint64_t row_samples =
        (uint64_t)tiff->block.width * (tiff->format.planar ? 1 : pixels->samples);
    tiff->row_bytes = div_round_up(row_samples * pixels->bits, 8);
    tiff->block_bytes = tiff->row_bytes * tiff->block.height;
    tiff->planes = tiff->format.planar ? pixel_samples_used(pixels) : 1;
    pixels->plane_bytes = tiff->format.planar ? tiff->block_bytes : 0;
    if (band_bytes(tiff) > MAX_BAND_BYTES)
        return fail(error, EBADMSG, "a strip or row of tiles of %zu bytes is over the limit",
                    band_bytes(tiff));
    return 0;
}

/* The number of stored rows in the block at `y`: a tile is padded, the last strip is not. */
static uint32_t stored_rows(const struct tiff *tiff, uint32_t y)
{
    return tiff->tiled ? tiff->block.height : MIN(tiff->block.height, tiff->size.height - y);
}

/* Checks every block for truncation, whatever the crop, and finds the largest encoded size. */
static int check_blocks(const struct tiff *tiff, size_t *largest, struct error *error)
{
    TIFF *handle = tiff->file.handle;
    uint32_t blocks = tiff->tiled ? TIFFNumberOfTiles(handle) : TIFFNumberOfStrips(handle);
    uint32_t bands = div_round_up(tiff->size.height, tiff->block.height);
    *largest = 0;
    for (uint32_t i = 0; i < blocks; i++) {
        uint64_t offset = TIFFGetStrileOffset(handle, i), size = TIFFGetStrileByteCount(handle, i);
        if (size == 0)
            return fail(error, EBADMSG, "tile or strip %u has no data", i);
        /* Some writers count the last strip as a full one. */
        if (tiff->format.compression == COMPRESSION_NONE)
            size = MIN(size, tiff->row_bytes * stored_rows(tiff, i % bands * tiff->block.height));
        if (offset > tiff->file.size || size > tiff->file.size - offset)
            return fail_truncated(error);
        *largest = MAX(*largest, size);
    }
    return 0;
}

static size_t library_bytes(const struct tiff *tiff)
{
    size_t tables = 256 * KIB + 128 * (size_t)tiff->block.width;
    size_t block = tiff->block_bytes * tiff->planes;
    size_t rgba_copy = tiff->format.through_rgba ? block : 0;
    switch (tiff->format.compression) {
    case COMPRESSION_NONE:
    case COMPRESSION_PACKBITS:
    case COMPRESSION_LZW:
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE:
    case COMPRESSION_CCITTRLE:
    case COMPRESSION_CCITTFAX3:
    case COMPRESSION_CCITTFAX4:
        return tables + rgba_copy;
    case COMPRESSION_ZSTD: /* the windows that these encoders use by default */
    case COMPRESSION_LZMA:
        return tables + rgba_copy + block + 9 * MIB;
    default: /* image codecs, which may hold a block in several forms */
        return tables + rgba_copy + 4 * block;
    }
}

static int tiff_open(void *state, const struct encoded_image *file, struct stored_image *image,
                     struct error *error)
{
    struct tiff *tiff = state;
    int r = tiff_file_open(&tiff->file, file->data, file->size, error);
    if (r < 0)
        return r;
    TIFF *handle = tiff->file.handle;
    TIFFGetField(handle, TIFFTAG_IMAGEWIDTH, &tiff->size.width);
    TIFFGetField(handle, TIFFTAG_IMAGELENGTH, &tiff->size.height);
    size_t largest_block = 0;
    r = check_image_size(tiff->size, error);
    r = r ?: tiff_read_format(handle, &tiff->format, error);
    r = r ?: read_geometry(tiff, error);
    r = r ?: check_blocks(tiff, &largest_block, error);
    if (r < 0)
        return r;

    pixel_format_describe(&tiff->format.pixels, image);
    image->size = tiff->size;
    image->orientation = read_orientation(handle); /* even without exif_transpose, as in Pillow */
    image->scratch_bytes = band_bytes(tiff) + largest_block + library_bytes(tiff);
    return 0;
}

static int read_block(struct tiff *tiff, uint32_t x, uint32_t y, uint16_t plane, uint8_t *block,
                      struct error *error)
{
    TIFF *handle = tiff->file.handle;
    tmsize_t size = (tmsize_t)(tiff->row_bytes * stored_rows(tiff, y));
    /* A codec may silently stop short, which must not leave an earlier block's pixels. */
    memset(block, 0, size);
    tiff_file_begin(&tiff->file);
    tmsize_t got =
        tiff->tiled
            ? TIFFReadEncodedTile(handle, TIFFComputeTile(handle, x, y, 0, plane), block, size)
            : TIFFReadEncodedStrip(handle, TIFFComputeStrip(handle, y, plane), block, size);
    return tiff_file_end(&tiff->file, got == size, error);
}

/* `part` is the crop's share of the band that starts at row `top`. */
static int send_band(struct tiff *tiff, const struct row_request *request, uint32_t top,
                     struct image_rect part, uint8_t *band, struct strip *strip,
                     struct error *error)
{
    uint32_t width = tiff->block.width, left = part.x / width * width, right = part.x + part.width;
    uint8_t *block = band;
    for (uint32_t x = left; x < right; x += width) {
        for (uint32_t plane = 0; plane < tiff->planes; plane++, block += tiff->block_bytes) {
            int r = read_block(tiff, x, top, plane, block, error);
            if (r < 0)
                return r;
        }
    }
    for (uint32_t y = part.y; y < part.y + part.height; y++) {
        uint8_t *out = strip_add_row(strip);
        const uint8_t *row = band + (y - top) * tiff->row_bytes;
        for (uint32_t x = left; x < right; x += width, row += tiff->planes * tiff->block_bytes) {
            uint32_t from = MAX(x, part.x), to = MIN(x + width, right);
            pixels_convert(&tiff->format.pixels, request->form, row, from - x, to - from,
                           out + (from - part.x) * request->pixel_bytes);
        }
    }
    return 0;
}

static int read_rgba_band(struct tiff *tiff, uint32_t top, uint32_t *band, struct error *error)
{
    TIFFRGBAImage reader;
    char reason[1024] = "";
    tiff_file_begin(&tiff->file);
    if (!TIFFRGBAImageBegin(&reader, tiff->file.handle, 1, reason))
        return errno == ENOMEM ? fail_no_memory(error) : fail(error, EBADMSG, "%s", reason);
    reader.req_orientation = reader.orientation; /* as stored */
    reader.row_offset = (int)top;
    uint32_t rows = MIN(tiff->block.height, tiff->size.height - top);
    bool succeeded = TIFFRGBAImageGet(&reader, band, tiff->size.width, rows);
    TIFFRGBAImageEnd(&reader);
    return tiff_file_end(&tiff->file, succeeded, error);
}

static int send_rgba_band(struct tiff *tiff, uint32_t top, struct image_rect part, uint32_t *band,
                          struct strip *strip, struct error *error)
{
    int r = read_rgba_band(tiff, top, band, error);
    if (r < 0)
        return r;
    for (uint32_t y = part.y; y < part.y + part.height; y++) {
        uint8_t *rgb = strip_add_row(strip);
        const uint32_t *row = band + (size_t)(y - top) * tiff->size.width + part.x;
        for (uint32_t x = 0; x < part.width; x++) {
            *rgb++ = TIFFGetR(row[x]);
            *rgb++ = TIFFGetG(row[x]);
            *rgb++ = TIFFGetB(row[x]);
        }
    }
    return 0;
}

static int tiff_read(void *state, const struct row_request *request, struct error *error)
{
    struct tiff *tiff = state;
    struct image_rect crop = request->crop;
    AUTO(strip) struct strip *strip = strip_for(request);
    AUTO_FREE void *band = calloc(1, band_bytes(tiff));
    if (!strip || !band)
        return fail_no_memory(error);

    bool keeps_ycbcr = request->form == ROWS_ARRAY && tiff->format.pixels.mode == PIL_YCBCR;
    uint32_t height = tiff->block.height, bottom = crop.y + crop.height;
    for (uint32_t top = crop.y / height * height; top < bottom; top += height) {
        uint32_t y = MAX(top, crop.y);
        struct image_rect part = {crop.x, y, crop.width, MIN(top + height, bottom) - y};
        int r = tiff->format.through_rgba && !keeps_ycbcr
                    ? send_rgba_band(tiff, top, part, band, strip, error)
                    : send_band(tiff, request, top, part, band, strip, error);
        if (r < 0)
            return r;
    }
    strip_flush(strip);
    return 0;
}

static void tiff_close(void *state)
{
    struct tiff *tiff = state;
    tiff_file_close(&tiff->file);
}

const struct codec tiff_codec = {
    .name = "TIFF",
    .state_size = sizeof(struct tiff),
    .matches = tiff_matches,
    .open = tiff_open,
    .read = tiff_read,
    .close = tiff_close,
};
