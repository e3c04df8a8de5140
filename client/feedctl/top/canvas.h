/* A frame, written line by line. Any text may be given: it is escaped, and cut at the edges. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Follows the user's locale. Call it before the rest. */
void glyphs_init(void);

/* `unicode` if the terminal takes UTF-8, else `ascii`. */
const char *glyphs_choose(const char *unicode, const char *ascii);

int glyphs_width(const char *text);

/* A one-column bar filled to `share`, from 0 to 1. */
const char *glyph_of_level(double share);

enum style {
    PLAIN,
    FAINT,
    STRONG,
    LABEL,
    GOOD,
    WARNING,
    CRITICAL,
};

enum alignment {
    LEFT,
    RIGHT,
    KEEP_END, /* left, but cut at its start, as suits a path */
};

struct canvas {
    FILE *out;
    int width, height;
    bool is_screen, has_color;
    bool is_inverted; /* until the line ends */
    int row, column;
    int pending_spaces; /* written only before more text, so no line ends in spaces */
};

void canvas_put(struct canvas *canvas, enum style style, const char *text);
void canvas_print(struct canvas *canvas, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Takes exactly `width` columns, or the rest of the line. An ellipsis marks a cut. */
void canvas_cell(struct canvas *canvas, enum style style, const char *text, int width,
                 enum alignment alignment);

/* A faint name and its value, after a gap. Left out unless they fit whole. */
void canvas_figure(struct canvas *canvas, const char *name, enum style style, const char *format,
                   ...) __attribute__((format(printf, 4, 5)));

/* Begins a line with a word in the margin. */
void canvas_label(struct canvas *canvas, enum style style, const char *label);

void canvas_end_line(struct canvas *canvas);

static inline int canvas_columns_left(const struct canvas *canvas)
{
    return canvas->width - canvas->column;
}

static inline int canvas_rows_left(const struct canvas *canvas)
{
    return canvas->height - canvas->row;
}
