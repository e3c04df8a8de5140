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

/* The length of a URL's scheme and its bucket or host. 0 for any other path. */
static inline size_t url_root_length(const char *path)
{
    if (!is_url(path))
        return 0;
    const char *host = strstr(path, "://") + 3;
    return (size_t)(host - path) + strcspn(host, is_web_url(path) ? "/?" : "/");
}

/* Whether the path means the same in any folder. */
static inline bool is_absolute(const char *path)
{
    return *path == '/' || is_url(path);
}
