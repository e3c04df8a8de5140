/*
 * Writes a table's nested cell as JSON that Python's json module reads. Calls fail with -ENOMEM,
 * or with -EBADMSG if the text grows too long.
 */
#pragma once

#include "base/value.h"
#include "common/error.h"

/* Starts zeroed. */
struct json_text {
    uint8_t *bytes;
    size_t size, capacity;
};

/* These two append what is JSON already, or a part of it. */
int json_text_put(struct json_text *json, const char *text, struct error *error);
int json_text_put_bytes(struct json_text *json, const uint8_t *bytes, size_t size,
                        struct error *error);

/* Adds quotes and escapes. Does not check that the bytes are UTF-8. */
int json_text_put_string(struct json_text *json, const uint8_t *bytes, size_t size,
                         struct error *error);

/* All that comes before a member's value in an object. */
int json_text_put_key(struct json_text *json, const char *key, bool is_first, struct error *error);

/* The first element of `number`, exactly. As in Python, NaN and Infinity are written as such. */
int json_text_put_number(struct json_text *json, const struct value *number, struct error *error);

/* Moves the text into a zeroed value. */
void json_text_finish(struct json_text *json, struct value *value);

void json_text_cleanup(struct json_text *json);
