/* Users' bytes as text that is safe in a terminal, a log line or JSON. */
#pragma once

#include <stddef.h>

/*
 * Copies `text`, writing control characters and bytes that are not UTF-8 as \xNN. Cuts it short to
 * fit `size`, which must not be 0. Hides what may be secret in URLs. Escaping twice changes
 * nothing. Returns `out`.
 */
char *text_escape(char *out, size_t size, const char *text);

/* Like text_escape(), but never cut short. The caller frees it. NULL if memory is short. */
char *text_escaped(const char *text);

/* The same two, but they hide nothing: columns and classes may differ only after a URL's # or ?. */
char *text_escape_name(char *out, size_t size, const char *text);
char *text_escaped_name(const char *text);

/* Replaces each byte that text_escape() would escape with '?', in place. */
void text_blot(char *text);

/* How many of the bytes, from the first on, are valid UTF-8. */
size_t text_utf8_prefix(const unsigned char *bytes, size_t size);

/* The size of UTF-8's byte-order mark if the bytes start with it, or else 0. */
size_t text_bom_size(const void *bytes, size_t size);

/* Appends an item to the text in `list`, after ", " unless it is the first. Cuts it short to fit.
 */
void text_add_to_list(char *list, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* asprintf() that returns the string, or NULL. */
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
