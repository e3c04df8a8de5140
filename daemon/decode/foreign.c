#include "decode/foreign.h"

#include <ctype.h>
#include <stdio.h>

#include "common/text.h"
#include "common/util.h"
#include "decode/bytes.h"

#define SUPPORTED "JPEG, PNG, WebP, TIFF, GIF, BMP or PNM"
#define UNSUPPORTED(kind) kind " image, which is not supported: convert it to " SUPPORTED

static const struct {
    size_t offset;
    const char *magic;
    size_t length;
    const char *description;
} signatures[] = {
    {AT(4, "ftypavi"), UNSUPPORTED("an AVIF")},
    {AT(4, "ftyphe"), UNSUPPORTED("a HEIC")},
    {AT(4, "ftypmif1"), UNSUPPORTED("a HEIC or AVIF")},
    {AT(4, "ftyp"), "an MP4 or QuickTime video, not an image"},
    {AT(4, "jP  "), UNSUPPORTED("a JPEG 2000")},
    {AT(0, "\xff\x4f\xff\x51"), UNSUPPORTED("a JPEG 2000")},
    {AT(4, "JXL "), UNSUPPORTED("a JPEG XL")},
    {AT(0, "\xff\x0a"), UNSUPPORTED("a JPEG XL")},
    {AT(0, "8BPS"), UNSUPPORTED("a Photoshop")},
    {AT(0, "P7\n"), UNSUPPORTED("a PAM")},
    {AT(0, "PF\n"), UNSUPPORTED("a colour PFM")},
    {AT(0, "%PDF"), "a PDF document, not an image"},
    {AT(0, "version https://git-lfs"), "a Git LFS pointer, not an image: run `git lfs pull`"},
    {AT(0, "\0\x05\x16\x07"), "AppleDouble metadata from macOS, not an image: delete it"},
};

static bool is_markup(const uint8_t *data, size_t size)
{
    size_t at = text_bom_size(data, size);
    while (at < size && isspace(data[at]))
        at++;
    return at + 1 < size && data[at] == '<' &&
           (isalpha(data[at + 1]) || data[at + 1] == '!' || data[at + 1] == '?');
}

static const char *describe(const uint8_t *data, size_t size)
{
    if (size == 0)
        return "empty";
    for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
        if (has_bytes_at(data, size, signatures[i].offset, signatures[i].magic,
                         signatures[i].length))
            return signatures[i].description;
    return is_markup(data, size) ? "HTML or XML text, not an image: perhaps a failed download"
                                 : NULL;
}

int fail_foreign_file(const uint8_t *data, size_t size, struct error *error)
{
    const char *description = describe(data, size);
    if (description)
        return fail(error, EBADMSG, "the file is %s", description);

    char start[8 * 3 + 1] = "";
    for (size_t i = 0; i < MIN(size, 8); i++)
        snprintf(start + 3 * i, 4, " %02x", data[i]);
    return fail(error, EBADMSG, "the file is not a " SUPPORTED " image: it starts with%s", start);
}
