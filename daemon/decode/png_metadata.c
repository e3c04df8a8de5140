#include "decode/png_metadata.h"

#include <ctype.h>
#include <libdeflate.h>

#include "common/util.h"
#include "decode/png_chunks.h"

/* The same limit as Pillow's. */
#define MAX_INFLATED_BYTES MIB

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

int png_find_orientation(const struct encoded_image *file, enum orientation *orientation,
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
