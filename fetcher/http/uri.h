/* The syntax of http and https URLs. Each function that gives a string gives NULL without memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

/* For uri_encode(): what a whole URL keeps, so that only spaces, accents and the like change. */
#define URI_PUNCTUATION "%:/?#[]@!$&'()*+,;="

/* Percent-encodes all but letters, digits, "-._~" and the bytes in `kept`. */
char *uri_encode(const char *text, const char *kept);

/* Decodes in place. False if that would make a NUL. */
bool uri_decode(char *text, bool plus_is_space);

/* The length of "scheme://user@host:port". */
size_t uri_origin_length(const char *url);

/* Where "host:port" starts. It ends with the origin. */
const char *uri_host(const char *url);

bool uri_same_origin(const char *left, const char *right);

/* Where a Location header leads from `base`. Refuses other protocols, and https to http. */
int uri_redirect(const char *base, const char *location, char **url, struct error *error);

/*
 * A server's address from the setting `name`, with no default port or final slash. `scheme` is for
 * a value that has none; if it is NULL, such a value is refused.
 */
int uri_endpoint(const char *name, const char *value, const char *scheme, char **url,
                 struct error *error);
