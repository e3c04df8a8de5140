/* A manifest's text, and the cells in it. */
#pragma once

#include "common/list.h"
#include "store/file.h"

#define BLANKS " \t"
#define DIGITS "0123456789"

/* Gives the whole file without a BOM, converted from UTF-16, and with "\n" for every line end. */
int manifest_read_text(const struct source_file *file, char **text, struct error *error);

/* False for control characters, and for bytes that are not UTF-8. */
bool manifest_is_plain_text(const char *text);

/* Cuts the blanks off both ends of the text from `start` to `end`, in place. */
char *manifest_trim(char *start, char *end);

/* Special separators. Any other separator is the character itself. */
#define SEPARATOR_NONE '\n'
#define SEPARATOR_LAST_SPACE ' '
#define SEPARATOR_EVERY_SPACE '\r'
#define SEPARATOR_UNQUOTED_TAB '"' /* a tab, where quotes are text like any other */

/* A row's cells, which point into the text. Starts zeroed, and can be reused for each row. */
struct cells {
    char **items;
    size_t count, capacity;
};

/*
 * Cuts the row at `*cursor` into trimmed, unquoted cells, in place, and moves `*cursor` and `*line`
 * past it. Empty cells at its end do not count. On failure, `cells` has those before the bad one.
 */
int cells_take_row(struct cells *cells, char separator, char **cursor, size_t *line,
                   struct error *error);

/*
 * Whether quotes in tab-separated rows are plain text, as in Common Voice's sentences: true if each
 * line has all the columns, and some cell is not quoted as a CSV writer would quote it.
 */
bool is_unquoted_tsv(const char *text, size_t columns);

int cells_add(struct cells *cells, char *cell, struct error *error);

/* Returns "" for a column past the row's end. */
char *cells_at(const struct cells *cells, size_t column);
void cells_cleanup(struct cells *cells);
