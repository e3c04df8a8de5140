#include "common/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/url_secret.h"

#define ESCAPE_LENGTH 4

/* The length of the UTF-8 character at `text`, or 0. Stops at a NUL. */
static size_t character_length(const unsigned char *text, size_t size)
{
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return 0;

    size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    uint32_t point = text[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if (i >= size || (text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    /* Below these are overlong forms. */
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (point < least[length] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
        return 0;
    return length;
}

/* Like character_length(), but 0 for the C0 and C1 control characters too. */
static size_t printable_length(const unsigned char *text)
{
    bool is_control = text[0] < 0x20 || text[0] == 0x7f || (text[0] == 0xc2 && text[1] < 0xa0);
    return is_control ? 0 : character_length(text, SIZE_MAX);
}

size_t text_utf8_prefix(const unsigned char *bytes, size_t size)
{
    size_t sound = 0, length;
    while (sound < size && (length = character_length(bytes + sound, size - sound)))
        sound += length;
    return sound;
}

char *text_escape_name(char *out, size_t size, const char *text)
{
    const unsigned char *next = (const unsigned char *)text;
    size_t used = 0;
    while (*next) {
        size_t length = printable_length(next);
        if (used + (length ? length : ESCAPE_LENGTH) >= size)
            break;
        if (length) {
            memcpy(out + used, next, length);
            used += length;
            next += length;
        } else {
            used += (size_t)sprintf(out + used, "\\x%02x", *next++);
        }
    }
    out[used] = '\0';
    return out;
}

char *text_escaped_name(const char *text)
{
    size_t size = strlen(text) * ESCAPE_LENGTH + 1;
    char *out = malloc(size);
    return out ? text_escape_name(out, size, text) : NULL;
}

char *text_escape(char *out, size_t size, const char *text)
{
    url_hide_secrets(text_escape_name(out, size, text));
    return out;
}

char *text_escaped(const char *text)
{
    char *out = text_escaped_name(text);
    if (out)
        url_hide_secrets(out);
    return out;
}

void text_blot(char *text)
{
    while (*text) {
        size_t length = printable_length((const unsigned char *)text);
        if (length)
            text += length;
        else
            *text++ = '?';
    }
}

size_t text_bom_size(const void *bytes, size_t size)
{
    return size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

void text_add_to_list(char *list, size_t size, const char *format, ...)
{
    size_t used = strlen(list);
    if (used > 0)
        snprintf(list + used, size - used, ", ");
    used = strlen(list);
    va_list args;
    va_start(args, format);
    vsnprintf(list + used, size - used, format, args);
    va_end(args);
}

/* Not vasprintf(): in glibc 2.36 that can write past its buffer when memory is short. */
char *text_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}
