#include "client/feedctl/top/canvas.h"

#include <langinfo.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "common/util.h"

/* Text, one character at a time, as a terminal may safely show it. */

struct glyph {
    char bytes[24]; /* a character with its accents, or an escape such as \u202e */
    int columns;
};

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

/* Decodes the next glyph and advances `*text`. Returns false at the end of the text. */
static bool glyph_next(const char **text, struct glyph *glyph)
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

/* The canvas. */

#define MARGIN 8
#define GAP 2

static const struct {
    const char *with_color, *without;
} renditions[] = {
    [PLAIN] = {"", ""},           [FAINT] = {";2", ";2"}, [STRONG] = {";1", ";1"},
    [LABEL] = {";36", ""},        [GOOD] = {";32", ""},   [WARNING] = {";33", ""},
    [CRITICAL] = {";1;31", ";1"},
};

static void flush_spaces(struct canvas *canvas)
{
    fprintf(canvas->out, "%*s", canvas->pending_spaces, "");
    canvas->pending_spaces = 0;
}

static void set_style(struct canvas *canvas, enum style style)
{
    if (!canvas->is_screen)
        return;
    if (canvas->column == 0)
        fprintf(canvas->out, "\033[%d;1H", canvas->row + 1);
    fprintf(canvas->out, "\033[0%s%sm", canvas->is_inverted ? ";7" : "",
            canvas->has_color ? renditions[style].with_color : renditions[style].without);
}

static void skip(struct canvas *canvas, int columns)
{
    columns = MIN(columns, canvas_columns_left(canvas));
    if (columns <= 0 || canvas_rows_left(canvas) <= 0)
        return;
    set_style(canvas, PLAIN);
    canvas->column += columns;
    canvas->pending_spaces += columns;
    if (canvas->is_screen)
        flush_spaces(canvas);
}

static void put_within(struct canvas *canvas, enum style style, const char *text, int columns)
{
    if (canvas_rows_left(canvas) <= 0)
        return;
    int end = canvas->column + MIN(columns, canvas_columns_left(canvas));
    set_style(canvas, style);
    for (struct glyph glyph; glyph_next(&text, &glyph) && canvas->column + glyph.columns <= end;) {
        flush_spaces(canvas);
        fputs(glyph.bytes, canvas->out);
        canvas->column += glyph.columns;
    }
}

void canvas_put(struct canvas *canvas, enum style style, const char *text)
{
    canvas_cell(canvas, style, text, glyphs_width(text), LEFT);
}

void canvas_print(struct canvas *canvas, enum style style, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    canvas_put(canvas, style, text);
}

void canvas_cell(struct canvas *canvas, enum style style, const char *text, int width,
                 enum alignment alignment)
{
    width = MIN(width, canvas_columns_left(canvas));
    if (width <= 0)
        return;
    const char *ellipsis = glyphs_choose("…", "~");
    int end = canvas->column + width, excess = glyphs_width(text) - width;
    if (excess <= 0) {
        skip(canvas, alignment == RIGHT ? -excess : 0);
        put_within(canvas, style, text, width);
    } else if (alignment == KEEP_END) {
        for (struct glyph glyph; excess >= 0 && glyph_next(&text, &glyph);)
            excess -= glyph.columns;
        put_within(canvas, style, ellipsis, 1);
        put_within(canvas, style, text, width - 1);
    } else {
        put_within(canvas, style, text, width - 1);
        put_within(canvas, style, ellipsis, 1);
    }
    skip(canvas, end - canvas->column);
}

void canvas_figure(struct canvas *canvas, const char *name, enum style style, const char *format,
                   ...)
{
    char value[256];
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof(value), format, args);
    va_end(args);
    int name_width = *name ? glyphs_width(name) + 1 : 0;
    if (GAP + name_width + glyphs_width(value) > canvas_columns_left(canvas))
        return;
    skip(canvas, GAP);
    canvas_cell(canvas, FAINT, name, name_width, LEFT);
    canvas_put(canvas, style, value);
}

void canvas_label(struct canvas *canvas, enum style style, const char *label)
{
    canvas_cell(canvas, style, label, MARGIN, LEFT);
}

void canvas_end_line(struct canvas *canvas)
{
    if (canvas_rows_left(canvas) <= 0)
        return;
    if (canvas->is_inverted)
        skip(canvas, canvas_columns_left(canvas));
    canvas->is_inverted = false;
    set_style(canvas, PLAIN);
    /* On a full line the cursor stays on the last character, which \033[K would erase. */
    if (!canvas->is_screen || canvas_columns_left(canvas) > 0)
        fputs(canvas->is_screen ? "\033[K" : "\n", canvas->out);
    canvas->row++;
    canvas->column = canvas->pending_spaces = 0;
}
