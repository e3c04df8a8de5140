#include "source/manifest/text.h"

#include <iconv.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define DOS_END_OF_FILE '\x1a'

/* The text must start with a byte-order mark, which iconv() follows and drops. */
static int convert_utf16(char **text, size_t *size, struct error *error)
{
    size_t room = *size / 2 * 3;
    AUTO_FREE char *converted = calloc(room + 1, 1);
    if (!converted)
        return fail_no_memory(error);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return fail(error, ENOMEM, "cannot load the C library's converter for UTF-16: %m");
    char *in = *text, *out = converted;
    int errnum = iconv(converter, &in, size, &out, &room) == (size_t)-1 ? errno : 0;
    iconv_close(converter);
    if (errnum)
        return fail(error, EBADMSG, "its UTF-16 text is %s",
                    errnum == EINVAL ? "cut short" : "damaged");
    *size = (size_t)(out - converted);
    free(*text);
    *text = TAKE(converted);
    return 0;
}

static void tidy(char *text)
{
    char *out = text;
    for (const char *in = text + text_bom_size(text, strnlen(text, 3)); *in; in++) {
        if (*in == '\r' && in[1] != '\n')
            *out++ = '\n';
        else if (*in != '\r' && (*in != DOS_END_OF_FILE || in[1]))
            *out++ = *in;
    }
    *out = '\0';
}

int manifest_read_text(const struct source_file *file, char **text, struct error *error)
{
    size_t size = file->size;
    AUTO_FREE char *bytes = calloc(size + 1, 1);
    if (!bytes)
        return fail_no_memory(error);
    if (source_file_read(file, bytes, size, 0, error) < 0)
        return error->code;
    bool is_utf16 = strncmp(bytes, "\xff\xfe", 2) == 0 || strncmp(bytes, "\xfe\xff", 2) == 0;
    if (is_utf16 && convert_utf16(&bytes, &size, error) < 0)
        return error->code;
    if (strlen(bytes) != size)
        return fail(error, EBADMSG,
                    "it holds NUL bytes, as a workbook, UTF-32 or UTF-16 without a BOM does: "
                    "save it as UTF-8 text");
    tidy(bytes);
    *text = TAKE(bytes);
    return 0;
}

bool manifest_is_plain_text(const char *text)
{
    char escaped[PATH_MAX];
    return strlen(text) >= sizeof(escaped) ||
           strcmp(text_escape_name(escaped, sizeof(escaped), text), text) == 0;
}

char *manifest_trim(char *start, char *end)
{
    while (start < end && (strchr(BLANKS, *start) || strncmp(start, NO_BREAK_SPACE, 2) == 0))
        start += *start == *NO_BREAK_SPACE ? 2 : 1;
    while (start < end && (strchr(BLANKS, end[-1]) ||
                           (end - start >= 2 && strncmp(end - 2, NO_BREAK_SPACE, 2) == 0)))
        end -= end[-1] == NO_BREAK_SPACE[1] ? 2 : 1;
    *end = '\0';
    return start;
}

/* Moves the content to where the opening quote was, and gives its end. NULL if it has none. */
static char *unquote(char **cursor, size_t *line)
{
    char *out = *cursor;
    for (char *in = out + 1; *in; in++) {
        if (*in == '"' && in[1] != '"') {
            *cursor = in + 1;
            return out;
        }
        in += *in == '"';
        *line += *in == '\n';
        *out++ = *in;
    }
    return NULL;
}

static char *find_last_space(char *start)
{
    char *line_end = strchrnul(start, '\n'), *end = line_end;
    while (end > start && strchr(BLANKS, end[-1]))
        end--;
    while (end > start && !strchr(BLANKS, end[-1]))
        end--;
    return end > start ? end - 1 : line_end;
}

/* 1 if another cell follows in the row. */
static int take_cell(char separator, char **cursor, size_t *line, char **cell, struct error *error)
{
    bool by_spaces = separator == SEPARATOR_LAST_SPACE || separator == SEPARATOR_EVERY_SPACE;
    bool has_quoting = separator != SEPARATOR_UNQUOTED_TAB;
    if (!has_quoting)
        separator = '\t';
    const char *stops = by_spaces ? BLANKS "\n" : (const char[]){separator, '\n', '\0'};
    const char *padding = separator == '\t' ? " " : BLANKS;
    char *start = *cursor + strspn(*cursor, padding), *stop = start, *end;
    if (*start != '"' || !has_quoting) {
        end = stop = separator == SEPARATOR_LAST_SPACE ? find_last_space(start)
                                                       : start + strcspn(start, stops);
    } else if (!(end = unquote(&stop, line))) {
        return fail(error, EBADMSG, "a quote is opened and never closed");
    } else {
        stop += by_spaces ? 0 : strspn(stop, padding);
        if (!strchr(stops, *stop))
            return fail(error, EBADMSG, "text follows a closing quote");
    }
    bool more = *stop && *stop != '\n';
    *cursor = stop + (*stop != '\0');
    *cell = manifest_trim(start, end);
    return more;
}

int cells_take_row(struct cells *cells, char separator, char **cursor, size_t *line,
                   struct error *error)
{
    cells->count = 0;
    for (size_t column = 0, more = 1; more; column++) {
        if (array_reserve(&cells->items, &cells->capacity, column + 1, sizeof(*cells->items)) < 0)
            return fail_no_memory(error);
        int result = take_cell(separator, cursor, line, &cells->items[column], error);
        if (result < 0)
            return result;
        more = result > 0;
        if (*cells->items[column])
            cells->count = column + 1;
        if (separator == SEPARATOR_LAST_SPACE)
            separator = SEPARATOR_NONE;
    }
    ++*line;
    return 0;
}

/* Whether a cell starts with a quote, and yet is not quoted as a CSV writer would do it. */
static bool has_stray_quote(const char *cell, const char *end)
{
    if (*cell != '"')
        return false;
    while ((cell = memchr(cell + 1, '"', (size_t)(end - cell - 1))) && cell[1] == '"')
        cell++;
    return !cell || cell + 1 + strspn(cell + 1, " ") != end;
}

bool is_unquoted_tsv(const char *text, size_t columns)
{
    bool has_stray = false;
    for (size_t cells = 1; *text; text += *text != '\0') {
        const char *cell = text;
        text += strcspn(text, "\t\n");
        has_stray |= has_stray_quote(cell, text);
        if (*text != '\t' && cells != columns && (cells > 1 || text > cell))
            return false;
        cells = *text == '\t' ? cells + 1 : 1;
    }
    return has_stray;
}

int cells_add(struct cells *cells, char *cell, struct error *error)
{
    if (array_reserve(&cells->items, &cells->capacity, cells->count + 1, sizeof(cell)) < 0)
        return fail_no_memory(error);
    cells->items[cells->count++] = cell;
    return 0;
}

char *cells_at(const struct cells *cells, size_t column)
{
    return column < cells->count ? cells->items[column] : "";
}

void cells_cleanup(struct cells *cells)
{
    free(cells->items);
}
