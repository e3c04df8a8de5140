#include "decode/audio/tags.h"

#include "common/util.h"
#include "decode/bytes.h"

#define ID3V1_SIZE 128
#define ID3V1_EXTENSION_SIZE 227
#define ID3V2_HEADER_SIZE 10 /* and its footer's */
#define APE_HEADER_SIZE 32   /* and its footer's */
#define LYRICS_FOOTER_SIZE 15

/* An ID3v2 tag at the end of a file may have no footer. This bounds the search for its header. */
#define MAX_APPENDED_ID3V2 (64 * KIB)

/* The whole tag's size, read from its header ("ID3") or footer ("3DI"). 0 if there is no tag. */
static size_t id3v2_size(const uint8_t *header, size_t size, const char *magic)
{
    if (size < ID3V2_HEADER_SIZE || memcmp(header, magic, 3) != 0 || header[3] < 2 ||
        header[3] > 4 || load_be32(header + 6) & 0x80808080)
        return 0;
    size_t body = (size_t)(header[6] << 21 | header[7] << 14 | header[8] << 7 | header[9]);
    bool has_footer = header[3] == 4 && header[5] & 0x10;
    return ID3V2_HEADER_SIZE + body + (has_footer ? ID3V2_HEADER_SIZE : 0);
}

/* The whole tag's size, read from its header or footer. 0 if there is no tag. */
static size_t ape_size(const uint8_t *header, size_t size)
{
    if (size < APE_HEADER_SIZE || !STARTS_WITH(header, size, "APETAGEX"))
        return 0;
    bool has_header = header[23] & 0x80;
    return (size_t)load_le32(header + 12) + (has_header ? APE_HEADER_SIZE : 0);
}

static size_t leading_tag_size(const uint8_t *data, size_t size)
{
    if (STARTS_WITH(data, size, "TAG"))
        return ID3V1_SIZE;
    return id3v2_size(data, size, "ID3") ?: ape_size(data, size);
}

size_t skip_zeros(const uint8_t *data, size_t size)
{
    size_t start = 0;
    while (start < size && data[start] == 0)
        start++;
    return start;
}

size_t skip_tags(const uint8_t *data, size_t size)
{
    for (size_t end = 0;;) {
        size_t start = end + skip_zeros(data + end, size - end);
        size_t tag = leading_tag_size(data + start, size - start);
        if (tag == 0 || tag > size - start)
            return end;
        end = start + tag;
    }
}

size_t skip_tags_and_zeros(const uint8_t *data, size_t size)
{
    size_t start = skip_tags(data, size);
    return start + skip_zeros(data + start, size - start);
}

static bool has_from_end(const uint8_t *data, size_t size, size_t distance, const char *magic)
{
    return size >= distance && memcmp(data + size - distance, magic, strlen(magic)) == 0;
}

/* The footer is the size in six digits, and "LYRICS200". */
static size_t lyrics_size(const uint8_t *footer)
{
    size_t size = 0;
    for (int i = 0; i < 6; i++)
        size = size * 10 + (footer[i] & 0xf);
    return size + LYRICS_FOOTER_SIZE;
}

static size_t appended_id3v2_size(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size, *at = end - MIN(size, MAX_APPENDED_ID3V2);
    for (; (at = memchr(at, 'I', (size_t)(end - at))); at++) {
        if (id3v2_size(at, (size_t)(end - at), "ID3") == (size_t)(end - at))
            return (size_t)(end - at);
    }
    return 0;
}

static size_t trailing_tag_size(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size;
    if (has_from_end(data, size, APE_HEADER_SIZE, "APETAGEX"))
        return ape_size(end - APE_HEADER_SIZE, APE_HEADER_SIZE);
    if (has_from_end(data, size, ID3V1_SIZE, "TAG"))
        return ID3V1_SIZE;
    if (has_from_end(data, size, ID3V1_EXTENSION_SIZE, "TAG+"))
        return ID3V1_EXTENSION_SIZE;
    if (has_from_end(data, size, ID3V2_HEADER_SIZE, "3DI"))
        return id3v2_size(end - ID3V2_HEADER_SIZE, ID3V2_HEADER_SIZE, "3DI");
    if (size >= LYRICS_FOOTER_SIZE && has_from_end(data, size, 9, "LYRICS200"))
        return lyrics_size(end - LYRICS_FOOTER_SIZE);
    return appended_id3v2_size(data, size);
}

size_t trim_tags(const uint8_t *data, size_t size)
{
    enum {
        MAX_TAGS = 8
    };
    for (int i = 0; i < MAX_TAGS; i++) {
        size_t tag = trailing_tag_size(data, size);
        if (tag == 0 || tag > size)
            break;
        size -= tag;
    }
    return size;
}

size_t trim_zeros(const uint8_t *data, size_t size)
{
    while (size > 0 && data[size - 1] == 0)
        size--;
    return size;
}
