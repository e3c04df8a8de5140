#include "source/manifest/json_lines.h"

#include <string.h>

#include "common/cleanup.h"

/* Parses the one value at `*cursor`, and moves `*cursor` past it. */
static json_t *take_json(char **cursor, const char *end)
{
    json_error_t status;
    json_t *value =
        json_loadb(*cursor, (size_t)(end - *cursor),
                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &status);
    *cursor += value ? status.position : 0;
    return value;
}

char *json_take_string(char **cursor, const char *end)
{
    char *start = *cursor;
    if (*start != '"')
        return NULL;
    char *stop = start + 1 + strcspn(start + 1, "\"\\");
    if (*stop == '"') { /* with no escapes, there is nothing to decode */
        *stop = '\0';
        *cursor = stop + 1;
        return start + 1;
    }
    json_auto_t *string = take_json(cursor, end);
    return string ? memcpy(start, json_string_value(string), json_string_length(string) + 1) : NULL;
}

/* Takes the NaN and Infinity that Python writes, and integers of any size. */
static bool is_scalar(const char *text)
{
    char *end;
    strtod(text, &end);
    return (end > text && !*end) || strcmp(text, "true") == 0 || strcmp(text, "false") == 0;
}

/* May overwrite the byte before `*cursor`. NULL if the value is invalid. */
static char *take_value(char **cursor, const char *end)
{
    char *start = *cursor;
    if (*start == '"')
        return json_take_string(cursor, end);
    bool is_nested = *start == '[' || *start == '{';
    if (is_nested)
        json_decref(take_json(cursor, end));
    else
        *cursor += strcspn(start, BLANKS ",}");
    /* The text moves back by a byte, so that its NUL leaves the next delimiter alone. */
    size_t length = (size_t)(*cursor - start);
    char *text = memmove(start - 1, start, length);
    text[length] = '\0';
    if (strcmp(text, "null") == 0)
        return text + length;
    return (is_nested ? length > 0 : is_scalar(text)) ? text : NULL;
}

/* Skips the mark and the blanks around it. */
static bool take_mark(char **cursor, char mark)
{
    *cursor += strspn(*cursor, BLANKS);
    if (**cursor != mark)
        return false;
    *cursor += 1 + strspn(*cursor + 1, BLANKS);
    return true;
}

static int add_member(struct json_lines *lines, char *key, struct json_member member,
                      struct error *error)
{
    const json_t *known = json_object_get(lines->columns, key);
    member.column = known ? (size_t)json_integer_value(known) : lines->keys.count;
    if (!known && (json_object_set_new_nocheck(lines->columns, key,
                                               json_integer((json_int_t)member.column)) < 0 ||
                   cells_add(&lines->keys, key, error) < 0))
        return fail_no_memory(error);
    if (array_reserve(&lines->members, &lines->capacity, lines->count + 1, sizeof(member)) < 0)
        return fail_no_memory(error);
    lines->members[lines->count++] = member;
    return 0;
}

static int parse_object(struct json_lines *lines, char *cursor, const char *end, size_t line,
                        struct error *error)
{
    if (!take_mark(&cursor, '{'))
        return fail(error, EBADMSG, "it is not a JSON object: JSON Lines has one on each line");
    do {
        char *key = json_take_string(&cursor, end);
        if (!key || !take_mark(&cursor, ':'))
            return fail(error, EBADMSG,
                        "a key in double quotes and a colon should come before '%.40s'", cursor);
        char *text = take_value(&cursor, end);
        if (!text)
            return fail(error, EBADMSG, "the value of '%.200s' is not valid JSON", key);
        if (add_member(lines, key, (struct json_member){line, .text = text}, error) < 0)
            return error->code;
    } while (take_mark(&cursor, ','));
    if (!take_mark(&cursor, '}'))
        return fail(error, EBADMSG, "a comma or a '}' should come before '%.40s'", cursor);
    return *cursor ? fail(error, EBADMSG, "'%.40s' follows its object", cursor) : 0;
}

int json_lines_parse(struct json_lines *lines, char *text, struct error *error)
{
    if (!(lines->columns = json_object()))
        return fail_no_memory(error);
    for (size_t number = 1; text; number++) {
        char *line = strsep(&text, "\n");
        line = manifest_trim(line, line + strlen(line));
        if (*line && parse_object(lines, line, line + strlen(line), number, error) < 0)
            return error_prefix(error, "line %zu", number);
    }
    return lines->count ? 0 : fail(error, EINVAL, "it has no rows");
}

int json_lines_take_row(const struct json_lines *lines, size_t *next, struct cells *row,
                        struct error *error)
{
    static char absent[] = "";
    row->count = 0;
    for (size_t line = lines->members[*next].line;
         *next < lines->count && lines->members[*next].line == line; ++*next) {
        const struct json_member *member = &lines->members[*next];
        while (row->count <= member->column) {
            if (cells_add(row, absent, error) < 0)
                return error->code;
        }
        if (row->items[member->column] != absent)
            return fail(error, EBADMSG, "it has the key '%.200s' twice",
                        lines->keys.items[member->column]);
        row->items[member->column] = member->text;
    }
    return 0;
}

void json_lines_cleanup(struct json_lines *lines)
{
    cells_cleanup(&lines->keys);
    json_decref(lines->columns);
    free(lines->members);
}
