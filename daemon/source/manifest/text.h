/* A manifest's text, and the cells in it. */
#pragma once

#include "common/list.h"
#include "source/file.h"

#define BLANKS " \t"
#define DIGITS "0123456789"

/* Gives the whole file without a BOM, converted from UTF-16, and with "\n" for every line end. */
int manifest_read_text(const struct source_file *file, char **text, struct error *error);

/* False for control characters, and for bytes that are not UTF-8. */
bool manifest_is_plain_text(const char *text);

/* Cuts the blanks off both ends of the text from `start` to `end`, in place. */
char *manifest_trim(char *start, char *end);

/* Besides these four, a separator is the character itself. */
#define SEPARATOR_NONE '\n'
#define SEPARATOR_LAST_SPACE ' '
#define SEPARATOR_EVERY_SPACE '\r'
#define SEPARATOR_UNQUOTED_TAB '"' /* a tab, where quotes are text like any other */

/* Starts zeroed, and serves row after row. The strings lie in the text. */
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
 * Whether tab-separated rows have quotes only as text, as Common Voice's sentences do: each line
 * has all the columns, and some cell's quotes are not a CSV writer's.
 */
bool is_unquoted_tsv(const char *text, size_t columns);

int cells_add(struct cells *cells, char *cell, struct error *error);

/* Empty past the row's end. */
char *cells_at(const struct cells *cells, size_t column);
void cells_cleanup(struct cells *cells);
