/* JSON Lines as a table: each line is an object, and each key is a column. */
#pragma once

#include <jansson.h>

#include "source/manifest/text.h"

#define JSON_LINES_EXTENSIONS ".jsonl .ndjson"

struct json_member {
    size_t line, column;
    char *text;
};

/* Starts zeroed. The strings lie in the text. */
struct json_lines {
    struct cells keys; /* in the order in which they first appear */
    json_t *columns;   /* from each key to its place in `keys` */
    struct json_member *members;
    size_t count, capacity;
};

/*
 * Parses the text in place. A string becomes its content, and null an empty cell. Other values keep
 * their text, so that no number is rounded.
 */
int json_lines_parse(struct json_lines *lines, char *text, struct error *error);

/* Gives the row that starts at the member `*next`, which must exist, and moves `*next` past it. */
int json_lines_take_row(const struct json_lines *lines, size_t *next, struct cells *row,
                        struct error *error);
void json_lines_cleanup(struct json_lines *lines);

/* Decodes the JSON string at `*cursor` in place, and moves `*cursor` past it. NULL if it is bad. */
char *json_take_string(char **cursor, const char *end);
