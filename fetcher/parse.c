#include "fetcher/parse.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xxhash.h>

#include "common/text.h"

const char *parse_number(const char *text, uint64_t *value)
{
    if (!text || !isdigit((unsigned char)*text))
        return NULL;
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (number > INT64_MAX)
        return NULL;
    *value = number;
    return end;
}

uint64_t parse_iso_time(const char *text)
{
    struct tm fields = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%d", &fields);
    at = at && *at ? strptime(at + 1, "%H:%M:%S", &fields) : NULL;
    if (!at)
        return 0;
    at += strspn(at, ".0123456789");
    if (*at && !strptime(at, "%z", &zone))
        return 0;
    time_t seconds = timegm(&fields) - zone.tm_gmtoff;
    return seconds > 0 ? (uint64_t)seconds : 0;
}

uint64_t version_of_etag(const char *etag)
{
    if (!etag)
        return 0;
    if (strncmp(etag, "W/", 2) == 0)
        etag += 2;
    etag += *etag == '"';
    size_t length = strcspn(etag, "\"");
    return length ? XXH3_64bits(etag, length) ?: 1 : 0;
}

uint64_t version_mix(uint64_t version, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), version) ?: 1;
}

bool is_token(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!isgraph((unsigned char)*at))
            return false;
    return *text;
}

const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool variable_is_true(const char *name)
{
    const char *value = variable(name) ?: "";
    return strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "on") == 0;
}

char *expand_home(const char *path)
{
    const char *home = variable("HOME");
    return home && strncmp(path, "~/", 2) == 0 ? text_format("%s%s", home, path + 1) : strdup(path);
}
