/* Small values in servers' replies and in the environment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads decimal digits, up to INT64_MAX. Returns what follows them, or NULL. Accepts NULL. */
const char *parse_number(const char *text, uint64_t *value);

/* Seconds since 1970 for a time such as 2026-01-31T23:59:59.5+01:00. 0 if it is invalid. */
uint64_t parse_iso_time(const char *text);

/* A hash of an ETag, with or without its quotes. 0 only for NULL or an empty one. */
uint64_t version_of_etag(const char *etag);

/* A version that also depends on the text. Never 0. */
uint64_t version_mix(uint64_t version, const char *text);

/* Whether the text can go into an HTTP header: not empty, and with no space or control byte. */
bool is_token(const char *text);

/* NULL if the variable is unset or empty. */
const char *variable(const char *name);

/* Whether the variable is 1, true, yes or on. */
bool variable_is_true(const char *name);

/* A copy of the path, with a leading ~/ expanded. NULL if memory is short. */
char *expand_home(const char *path);
