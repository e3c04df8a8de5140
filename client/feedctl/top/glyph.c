#include "client/feedctl/top/glyph.h"

#include <langinfo.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "common/util.h"

#define MAX_ACCENTS 3
#define SOFT_HYPHEN 0xad

static bool takes_utf8;

static const char *locale_name(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        const char *name = getenv(variables[i]);
        if (name && *name)
            return name;
    }
    return "";
}

void glyphs_init(void)
{
    /* Over ssh and in containers, the user's locale is often not installed. */
    if (!setlocale(LC_CTYPE, "") &&
        (strcasestr(locale_name(), "utf-8") || strcasestr(locale_name(), "utf8")))
        setlocale(LC_CTYPE, "C.UTF-8");
    takes_utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    if (!takes_utf8)
        setlocale(LC_CTYPE, "C");
}

const char *glyphs_choose(const char *unicode, const char *ascii)
{
    return takes_utf8 ? unicode : ascii;
}

/* The length of the character at `text`, or 0 if there is none. */
static size_t decode(const char *text, wchar_t *character)
{
    size_t length = mbrtowc(character, text, strnlen(text, 4), &(mbstate_t){0});
    return length <= 4 && (takes_utf8 || (unsigned char)*text < 0x80) ? length : 0;
}

/* Other zero-width characters reorder or hide text, or change their neighbour's width. */
static bool is_accent(wchar_t character)
{
    bool selects_variant = (character >= 0xfe00 && character <= 0xfe0f) || character >= 0xe0000;
    return wcwidth(character) == 0 && iswctype((wint_t)character, wctype("combining")) &&
           !selects_variant;
}

static size_t accents_length(const char *text)
{
    size_t total = 0, length;
    wchar_t character;
    for (int count = 0; count < MAX_ACCENTS; count++, total += length) {
        if (!(length = decode(text + total, &character)) || !is_accent(character))
            break;
    }
    return total;
}

bool glyph_next(const char **text, struct glyph *glyph)
{
    if (!**text)
        return false;
    wchar_t character;
    size_t length = decode(*text, &character);
    if (length && wcwidth(character) > 0 && character != SOFT_HYPHEN) {
        length += accents_length(*text + length);
        *glyph = (struct glyph){.columns = wcwidth(character)};
        memcpy(glyph->bytes, *text, length);
    } else if (length > 1) {
        glyph->columns = snprintf(glyph->bytes, sizeof(glyph->bytes),
                                  length < 4 ? "\\u%04x" : "\\U%08x", (unsigned)character);
    } else {
        glyph->columns =
            snprintf(glyph->bytes, sizeof(glyph->bytes), "\\x%02x", (unsigned char)**text);
    }
    *text += MAX(length, 1);
    return true;
}

int glyphs_width(const char *text)
{
    int columns = 0;
    for (struct glyph glyph; glyph_next(&text, &glyph);)
        columns += glyph.columns;
    return columns;
}

const char *glyph_of_level(double share)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    size_t level = share > 0 ? (size_t)(MIN(share, 1) * 7 + 0.5) : 0;
    return glyphs_choose(blocks[level], marks[level]);
}
