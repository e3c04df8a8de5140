#include "client/feedctl/top/canvas.h"

#include <stdarg.h>

#include "client/feedctl/top/glyph.h"
#include "common/util.h"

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
