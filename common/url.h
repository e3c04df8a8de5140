/*
 * Paths that name objects in a store, such as s3://bucket/key. In an http or https URL, bytes are
 * percent-encoded as usual. In the others, a key is written as it is, like a file's name.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#define URL_SCHEMES "s3://, gs://, hf://, http:// and https://"

static inline bool is_web_url(const char *path)
{
    return strncmp(path, "https://", 8) == 0 || strncmp(path, "http://", 7) == 0;
}

static inline bool is_url(const char *path)
{
    return *path != '/' && (strncmp(path, "s3://", 5) == 0 || strncmp(path, "gs://", 5) == 0 ||
                            strncmp(path, "hf://", 5) == 0 || is_web_url(path));
}

/* Whether the path means the same in any folder. */
static inline bool is_absolute(const char *path)
{
    return *path == '/' || is_url(path);
}
