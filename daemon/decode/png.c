/*
 * PNG through libspng. Only the chunks that hold pixels are passed to the library, so a damaged or
 * huge text or profile chunk neither fails the image nor costs memory. The pixels of an ordinary,
 * flawless file are inflated at once by libdeflate instead, which is over twice as fast as zlib.
 */
#include <ctype.h>
#include <libdeflate.h>
#include <spng.h>

#include "base/large_buffer.h"
#include "common/util.h"
#include "decode/bytes.h"
#include "decode/codec.h"
#include "decode/orientation.h"
#include "decode/pixels.h"
#include "decode/png_filter.h"

#define MAX_DEFLATE_RATIO 1032

/* The same limit as Pillow's. */
#define MAX_INFLATED_BYTES MIB

/* A larger image goes through libspng, which holds only a few rows. */
#define MAX_BYTES_AT_ONCE (64 * MIB)

#define SIGNATURE "\x89PNG\r\n\x1a\n"
#define SIGNATURE_BYTES (sizeof(SIGNATURE) - 1)
#define CHUNK_FRAME_BYTES 12 /* length, type and checksum */

struct png {
    struct encoded_image file;
    spng_ctx *context;
    size_t position, chunk_end; /* the bytes that libspng gets next */
    struct spng_ihdr header;
    struct pixel_format format;
    size_t row_bytes;
};

struct chunk {
    const uint8_t *type, *data;
    size_t size;
};

/* Reads the chunk at `*offset` and advances past it. False if no complete chunk is there. */
static bool next_chunk(const struct encoded_image *file, size_t *offset, struct chunk *chunk)
{
    const uint8_t *start = file->data + *offset;
    size_t left = file->size - *offset;
    if (left < CHUNK_FRAME_BYTES || load_be32(start) > left - CHUNK_FRAME_BYTES)
        return false;
    *chunk = (struct chunk){.type = start + 4, .data = start + 8, .size = load_be32(start)};
    *offset += chunk->size + CHUNK_FRAME_BYTES;
    return true;
}

static bool chunk_is(const struct chunk *chunk, const char *type)
{
    return memcmp(chunk->type, type, 4) == 0;
}

static bool holds_pixels(const struct chunk *chunk)
{
    return chunk_is(chunk, "IHDR") || chunk_is(chunk, "PLTE") || chunk_is(chunk, "IDAT");
}

static bool next_pixel_chunk(struct png *png)
{
    struct chunk chunk;
    do {
        png->position = png->chunk_end;
        if (!next_chunk(&png->file, &png->chunk_end, &chunk))
            return false;
    } while (!holds_pixels(&chunk) && !chunk_is(&chunk, "IEND"));
    return true;
}

static int supply_bytes(spng_ctx *context, void *state, void *destination, size_t size)
{
    struct png *png = state;
    for (size_t done = 0; done < size;) {
        if (png->position == png->chunk_end && !next_pixel_chunk(png))
            return SPNG_IO_EOF;
        size_t part = MIN(size - done, png->chunk_end - png->position);
        memcpy((uint8_t *)destination + done, png->file.data + png->position, part);
        png->position += part;
        done += part;
    }
    return 0;
}

/* libspng reports a failed allocation in zlib as a stream error, so check errno too. */
static int fail_spng(int code, struct error *error)
{
    if (code == SPNG_EMEM || code == SPNG_EZLIB_INIT || errno == ENOMEM)
        return fail_no_memory(error);
    if (code == SPNG_IO_EOF)
        return fail_truncated(error);
    return fail(error, EBADMSG, "%s", spng_strerror(code));
}

static bool png_matches(const uint8_t *data, size_t size)
{
    return STARTS_WITH(data, size, SIGNATURE);
}

static bool has_transparency(const struct encoded_image *file)
{
    struct chunk chunk;
    for (size_t at = SIGNATURE_BYTES; next_chunk(file, &at, &chunk) && !chunk_is(&chunk, "IDAT");) {
        if (chunk_is(&chunk, "tRNS"))
            return true;
    }
    return false;
}

static int read_format(struct png *png, struct error *error)
{
    static const uint8_t samples[] = {
        [SPNG_COLOR_TYPE_GRAYSCALE] = 1,       [SPNG_COLOR_TYPE_TRUECOLOR] = 3,
        [SPNG_COLOR_TYPE_INDEXED] = 1,         [SPNG_COLOR_TYPE_GRAYSCALE_ALPHA] = 2,
        [SPNG_COLOR_TYPE_TRUECOLOR_ALPHA] = 4,
    };
    struct pixel_format *format = &png->format;
    format->bits = png->header.bit_depth;
    format->samples = samples[png->header.color_type];
    png->row_bytes = div_round_up((uint64_t)png->header.width * format->samples * format->bits, 8);
    if (format->samples >= 3) {
        format->model = COLOR_RGB;
        format->mode = format->samples == 4 ? PIL_RGBA : PIL_RGB;
    } else if (png->header.color_type != SPNG_COLOR_TYPE_INDEXED) {
        pixel_format_set_grey(format, false);
        if (format->samples == 2) /* Pillow has no 16-bit LA, and keeps the top 8 bits */
            format->mode = format->deep ? PIL_RGBA : PIL_LA;
    } else {
        format->mode = PIL_P;
        struct spng_plte palette;
        int code = spng_get_plte(png->context, &palette);
        if (code)
            return fail_spng(code == SPNG_ECHUNKAVAIL ? SPNG_ENOPLTE : code, error);
        for (uint32_t i = 0; i < palette.n_entries; i++)
            memcpy(format->palette[i], &palette.entries[i], IMAGE_CHANNELS);
    }
    return 0;
}

/* Finds a PNG's orientation in each kind of chunk where Pillow looks for it. */

/* The text of a tEXt, zTXt or iTXt chunk. Starts zeroed. */
struct text {
    const uint8_t *data;
    size_t size;
    bool is_compressed;
    uint8_t *inflated;
};

static void text_cleanup(struct text *text)
{
    free(text->inflated);
}

/* Drops the text up to and including the first `end`, or all of it if there is none. */
static void skip_past(struct text *text, uint8_t end)
{
    const uint8_t *found = text->size ? memchr(text->data, end, text->size) : NULL;
    text->size = found ? text->size - (size_t)(found + 1 - text->data) : 0;
    text->data = found ? found + 1 : text->data;
}

/* Sets `found` if this is a text chunk with that keyword. */
static void match_text(const struct chunk *chunk, const char *keyword, struct text *found)
{
    bool is_ztxt = chunk_is(chunk, "zTXt"), is_itxt = chunk_is(chunk, "iTXt");
    size_t start = strlen(keyword) + 1, flag_bytes = is_itxt ? 2 : is_ztxt;
    if (!(is_ztxt || is_itxt || chunk_is(chunk, "tEXt")) || chunk->size < start + flag_bytes ||
        memcmp(chunk->data, keyword, start) != 0)
        return;
    *found = (struct text){chunk->data + start + flag_bytes, chunk->size - start - flag_bytes,
                           .is_compressed = is_ztxt || (is_itxt && chunk->data[start])};
    if (is_itxt) {
        skip_past(found, '\0'); /* the language */
        skip_past(found, '\0'); /* the translated keyword */
    }
}

static int inflate_text(struct text *text, struct error *error)
{
    if (!text->is_compressed)
        return 0;
    if (!(text->inflated = malloc(MAX_INFLATED_BYTES)))
        return fail_no_memory(error);
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return fail_no_memory(error);
    size_t size = 0;
    enum libdeflate_result result = libdeflate_zlib_decompress(
        decompressor, text->data, text->size, text->inflated, MAX_INFLATED_BYTES, &size);
    libdeflate_free_decompressor(decompressor);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE)
        return fail(error, EBADMSG, "its EXIF or XMP text unpacks to over the limit of 1 MiB");
    text->data = text->inflated;
    text->size = result == LIBDEFLATE_SUCCESS ? size : 0;
    return 0;
}

/* ImageMagick writes an empty line, the profile's name, its length, and then lines of hex digits.
 */
static size_t decode_raw_profile(struct text profile, uint8_t *bytes)
{
    for (int line = 0; line < 3; line++)
        skip_past(&profile, '\n');
    size_t digits = 0;
    for (size_t i = 0; i < profile.size; i++) {
        int letter = tolower(profile.data[i]);
        if (isspace(letter))
            continue;
        if (!isxdigit(letter))
            return 0;
        int digit = isdigit(letter) ? letter - '0' : letter - 'a' + 10;
        bytes[digits / 2] = (uint8_t)(digits % 2 ? bytes[digits / 2] | digit : digit << 4);
        digits++;
    }
    return digits / 2;
}

/* Returns 0, -ENOMEM, or -EBADMSG if text inflates to over 1 MiB. Damaged metadata is ignored. */
static int png_find_orientation(const struct encoded_image *file, enum orientation *orientation,
                                struct error *error)
{
    AUTO(text) struct text exif = {0};
    AUTO(text) struct text profile = {0};
    AUTO(text) struct text xmp = {0};
    struct chunk chunk;
    for (size_t at = SIGNATURE_BYTES; next_chunk(file, &at, &chunk) && !chunk_is(&chunk, "IEND");) {
        if (chunk_is(&chunk, "eXIf"))
            exif = (struct text){chunk.data, .size = chunk.size};
        match_text(&chunk, "exif", &exif);
        match_text(&chunk, "Raw profile type exif", &profile);
        match_text(&chunk, "XML:com.adobe.xmp", &xmp);
    }
    if (inflate_text(exif.data ? &exif : &profile, error) < 0 || inflate_text(&xmp, error) < 0)
        return error->code;

    struct metadata metadata = {exif.data, xmp.data, exif.size, xmp.size};
    AUTO_FREE uint8_t *decoded = NULL;
    if (!exif.data && profile.data) {
        if (!(metadata.exif = decoded = calloc(profile.size / 2 + 1, 1)))
            return fail_no_memory(error);
        metadata.exif_size = decode_raw_profile(profile, decoded);
    }
    *orientation = find_orientation(&metadata);
    return 0;
}

/* Each row starts with a byte that names its filter. */
static size_t inflated_size(const struct png *png)
{
    return (1 + png->row_bytes) * png->header.height;
}

static bool may_inflate_at_once(const struct png *png)
{
    return !png->header.interlace_method &&
           inflated_size(png) + png->file.size <= MAX_BYTES_AT_ONCE;
}

static int png_open(void *state, const struct encoded_image *file, struct stored_image *image,
                    struct error *error)
{
    struct png *png = state;
    png->file = *file;
    png->chunk_end = SIGNATURE_BYTES;
    if (has_bytes_at(file->data, file->size, SIGNATURE_BYTES + 4, "CgBI", 4))
        return fail(error, EBADMSG, "Apple's CgBI variant is not supported");
    png->context = spng_ctx_new(0);
    if (!png->context)
        return fail_no_memory(error);
    errno = 0;
    /* verify_chunks() checks the CRCs instead, including those of rows below the crop. */
    int code = spng_set_crc_action(png->context, SPNG_CRC_USE, SPNG_CRC_USE);
    code = code ?: spng_set_png_stream(png->context, supply_bytes, png);
    code = code ?: spng_get_ihdr(png->context, &png->header);
    if (code)
        return fail_spng(code, error);

    image->size = (struct image_size){png->header.width, png->header.height};
    int r = check_image_size(image->size, error) ?: read_format(png, error);
    if (r < 0)
        return r;
    size_t image_bytes = png->row_bytes * image->size.height;
    if (image_bytes / MAX_DEFLATE_RATIO > file->size)
        return fail_truncated(error);
    pixel_format_describe(&png->format, image);
    image->has_transparency = has_transparency(file);
    /* zlib's state, three rows in libspng and one here. */
    image->scratch_bytes =
        64 * KIB + 4 * png->row_bytes + (png->header.interlace_method ? image_bytes : 0);
    if (may_inflate_at_once(png))
        image->scratch_bytes +=
            file->size + inflated_size(png) + png_unfilter_scratch_bytes(png->row_bytes);
    return file->exif_transpose ? png_find_orientation(file, &image->orientation, error) : 0;
}

/* Returns 1 if the file reaches its end chunk, and 0 if it stops before. */
static int verify_chunks(const struct encoded_image *file, struct error *error)
{
    struct chunk chunk;
    for (size_t at = SIGNATURE_BYTES; next_chunk(file, &at, &chunk);) {
        if (chunk_is(&chunk, "IEND"))
            return 1;
        if (holds_pixels(&chunk) &&
            libdeflate_crc32(0, chunk.type, 4 + chunk.size) != load_be32(chunk.data + chunk.size))
            return fail(error, EBADMSG, "wrong checksum in chunk %.4s", (const char *)chunk.type);
    }
    return 0;
}

static int read_sequential(struct png *png, const struct row_request *request, uint32_t end_row,
                           struct strip *strip, struct error *error)
{
    struct image_rect crop = request->crop;
    AUTO_FREE uint8_t *row = malloc(png->row_bytes);
    if (!row)
        return fail_no_memory(error);
    for (uint32_t y = 0; y < end_row; y++) {
        errno = 0;
        int code = spng_decode_row(png->context, row, png->row_bytes);
        if (code && code != SPNG_EOI)
            return fail_spng(code, error);
        if (y >= crop.y && y - crop.y < crop.height)
            pixels_convert(&png->format, request->form, row, crop.x, crop.width,
                           strip_add_row(strip));
    }
    return 0;
}

/* Joins the data of the IDAT chunks. Returns its size, or 0 if libspng must judge the chunks. */
static size_t join_pixel_data(const struct encoded_image *file, uint8_t *joined)
{
    size_t size = 0;
    struct chunk chunk;
    for (size_t at = SIGNATURE_BYTES; next_chunk(file, &at, &chunk) && !chunk_is(&chunk, "IEND");) {
        bool is_data = chunk_is(&chunk, "IDAT");
        if (is_data ? chunk.size == 0 : size > 0 && holds_pixels(&chunk))
            return 0;
        if (is_data) {
            memcpy(joined + size, chunk.data, chunk.size);
            size += chunk.size;
        }
    }
    return size;
}

/* Returns 0, -ENOMEM, or -ENOTSUP unless the data is one sound stream of exactly the image's size.
 */
static int inflate_at_once(const struct png *png, uint8_t *joined, uint8_t *inflated)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return -ENOMEM;
    size_t size = join_pixel_data(&png->file, joined), used = 0;
    enum libdeflate_result result = libdeflate_zlib_decompress_ex(
        decompressor, joined, size, inflated, inflated_size(png), &used, NULL);
    libdeflate_free_decompressor(decompressor);
    return result == LIBDEFLATE_SUCCESS && used == size ? 0 : -ENOTSUP;
}

/* Returns 0, -ENOMEM, or -ENOTSUP before it sends any row. */
static int read_at_once(const struct png *png, const struct row_request *request,
                        struct strip *strip)
{
    struct image_rect crop = request->crop;
    uint32_t pixel_bits = png->format.samples * png->format.bits, end_row = crop.y + crop.height;
    /* libdeflate cannot stop early, and for a crop near the top zlib has less to do. */
    if (!may_inflate_at_once(png) || end_row < png->header.height / 4)
        return -ENOTSUP;
    AUTO_FREE uint8_t *buffer = large_buffer_new(inflated_size(png) + png->file.size);
    int r = buffer ? inflate_at_once(png, buffer + inflated_size(png), buffer) : -ENOMEM;
    if (r < 0)
        return r;
    struct png_rows rows = {buffer, 1 + png->row_bytes, div_round_up(pixel_bits, 8)};
    if (!png_filters_are_valid(&rows, png->header.height))
        return -ENOTSUP;
    size_t crop_end = div_round_up((size_t)(crop.x + crop.width) * pixel_bits, 8);
    if (!png_unfilter(&rows, crop.y, end_row, crop_end))
        return -ENOMEM;
    for (uint32_t y = crop.y; y < end_row; y++)
        pixels_convert(&png->format, request->form, png_row(&rows, y), crop.x, crop.width,
                       strip_add_row(strip));
    return 0;
}

static int read_interlaced(struct png *png, const struct row_request *request, struct strip *strip,
                           struct error *error)
{
    struct image_rect crop = request->crop;
    /* The crop's rows, and one scratch row that receives all the others. */
    AUTO_FREE uint8_t *rows = calloc(crop.height + 1, png->row_bytes);
    if (!rows)
        return fail_no_memory(error);
    errno = 0;
    int code;
    struct spng_row_info next;
    while (!(code = spng_get_row_info(png->context, &next))) {
        size_t index =
            next.row_num < crop.y ? crop.height : MIN(next.row_num - crop.y, crop.height);
        if ((code = spng_decode_row(png->context, rows + index * png->row_bytes, png->row_bytes)))
            break;
    }
    if (code != SPNG_EOI)
        return fail_spng(code, error);
    for (size_t i = 0; i < crop.height; i++)
        pixels_convert(&png->format, request->form, rows + i * png->row_bytes, crop.x, crop.width,
                       strip_add_row(strip));
    return 0;
}

static int png_read(void *state, const struct row_request *request, struct error *error)
{
    struct png *png = state;
    int terminated = verify_chunks(&png->file, error);
    if (terminated < 0)
        return terminated;
    errno = 0;
    int code = spng_decode_image(png->context, NULL, 0, SPNG_FMT_RAW, SPNG_DECODE_PROGRESSIVE);
    if (code)
        return fail_spng(code, error);
    AUTO(strip) struct strip *strip = strip_for(request);
    if (!strip)
        return fail_no_memory(error);

    /* Without IEND, decode every row: only that shows whether pixel data is missing too. */
    uint32_t end_row = terminated ? request->crop.y + request->crop.height : png->header.height;
    int r = terminated ? read_at_once(png, request, strip) : -ENOTSUP;
    if (r == -ENOMEM)
        return fail_no_memory(error);
    if (r == -ENOTSUP)
        r = png->header.interlace_method ? read_interlaced(png, request, strip, error)
                                         : read_sequential(png, request, end_row, strip, error);
    if (r < 0)
        return r;
    strip_flush(strip);
    return 0;
}

static void png_close(void *state)
{
    struct png *png = state;
    spng_ctx_free(png->context);
}

const struct codec png_codec = {
    .name = "PNG",
    .state_size = sizeof(struct png),
    .matches = png_matches,
    .open = png_open,
    .read = png_read,
    .close = png_close,
};
