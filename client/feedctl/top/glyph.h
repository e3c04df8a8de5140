/* Text, one character at a time, as a terminal may safely show it. */
#pragma once

#include <stdbool.h>

struct glyph {
    char bytes[24]; /* a character with its accents, or an escape such as \u202e */
    int columns;
};

/* Follows the user's locale. Call it before the rest. */
void glyphs_init(void);

/* `unicode` if the terminal takes UTF-8, else `ascii`. */
const char *glyphs_choose(const char *unicode, const char *ascii);

/* Decodes the next glyph and advances `*text`. Returns false at the end of the text. */
bool glyph_next(const char **text, struct glyph *glyph);

int glyphs_width(const char *text);

/* A one-column bar filled to `share`, from 0 to 1. */
const char *glyph_of_level(double share);
