#include "fetcher/http/response.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/list.h"
#include "common/util.h"
#include "fetcher/parse.h"

static const char *const header_names[HEADER_COUNT] = {
    [HEADER_BUCKET_REGION] = "x-amz-bucket-region",
    [HEADER_CONTENT_ENCODING] = "content-encoding",
    [HEADER_CONTENT_LENGTH] = "content-length",
    [HEADER_CONTENT_RANGE] = "content-range",
    [HEADER_CONTENT_TYPE] = "content-type",
    [HEADER_ERROR_CODE] = "x-error-code",
    [HEADER_ETAG] = "etag",
    [HEADER_LAST_MODIFIED] = "last-modified",
    [HEADER_LINK] = "link",
    [HEADER_LINKED_ETAG] = "x-linked-etag",
    [HEADER_LINKED_SIZE] = "x-linked-size",
    [HEADER_LOCATION] = "location",
    [HEADER_RATE_LIMIT] = "ratelimit",
    [HEADER_RETRY_AFTER] = "retry-after",
    [HEADER_STORED_ENCODING] = "x-goog-stored-content-encoding",
};

static void start_afresh(struct response *response, const char *line, size_t length)
{
    response_cleanup(response);
    const char *space = memchr(line, ' ', length);
    char digits[4] = {0};
    if (space && line + length - space > 3)
        memcpy(digits, space + 1, 3);
    uint64_t status = 0;
    parse_number(digits, &status);
    response->status = (int)status;
}

static int set_header(char **header, const char *value, const char *end)
{
    while (value < end && isspace((unsigned char)*value))
        value++;
    while (value < end && isspace((unsigned char)end[-1]))
        end--;
    free(*header);
    *header = strndup(value, (size_t)(end - value));
    return *header ? 0 : -ENOMEM;
}

int response_add_line(struct response *response, const char *line, size_t length)
{
    if (length > 5 && memcmp(line, "HTTP/", 5) == 0) {
        start_afresh(response, line, length);
        return 0;
    }
    const char *colon = memchr(line, ':', length);
    if (!colon)
        return 0;
    size_t name_length = (size_t)(colon - line);
    for (size_t i = 0; i < HEADER_COUNT; i++) {
        const char *name = header_names[i];
        if (*name == tolower((unsigned char)*line) && strlen(name) == name_length &&
            strncasecmp(line, name, name_length) == 0)
            return set_header(&response->headers[i], colon + 1, line + length);
    }
    return 0;
}

int response_add_body(struct response *response, const void *bytes, size_t size)
{
    if (size == 0)
        return 0;
    if (array_reserve(&response->body, &response->body_capacity, response->body_size + size, 1) < 0)
        return -ENOMEM;
    memcpy(response->body + response->body_size, bytes, size);
    response->body_size += size;
    return 0;
}

void response_cleanup(struct response *response)
{
    for (size_t i = 0; i < HEADER_COUNT; i++)
        free(response->headers[i]);
    free(response->body);
    *response = (struct response){0};
}

bool response_is_success(const struct response *response)
{
    return response->status == 200 || response->status == 206;
}

bool response_is_redirect(const struct response *response)
{
    int status = response->status;
    return status == 301 || status == 302 || status == 303 || status == 307 || status == 308;
}

bool response_number(const struct response *response, enum header header, uint64_t *value)
{
    const char *end = parse_number(response->headers[header], value);
    return end && !*end;
}

bool response_is_encoded(const struct response *response, enum header header)
{
    /* Not "anything but identity": uploads leave such values as UTF-8 and aws-chunked there. */
    static const char *const packings[] = {"gzip", "deflate", "br", "zstd", "compress"};
    const char *encodings = response->headers[header];
    for (size_t i = 0; encodings && i < ARRAY_SIZE(packings); i++)
        if (strcasestr(encodings, packings[i]))
            return true;
    return false;
}

uint64_t response_version(const struct response *response)
{
    return version_of_etag(response->headers[HEADER_ETAG])
               ?: version_of_etag(response->headers[HEADER_LAST_MODIFIED]);
}

/* 0 if the date is missing or invalid. */
static uint64_t seconds_of_date(const char *date)
{
    time_t seconds = date ? curl_getdate(date, NULL) : 0;
    return seconds > 0 ? (uint64_t)seconds : 0;
}

struct object response_object(const struct response *response, uint64_t size)
{
    return (struct object){
        .size = size,
        .version = response_version(response),
        .modified_seconds = seconds_of_date(response->headers[HEADER_LAST_MODIFIED]),
    };
}

uint64_t response_wait_seconds(const struct response *response)
{
    uint64_t seconds = 0;
    if (response_number(response, HEADER_RETRY_AFTER, &seconds))
        return seconds;
    uint64_t until = seconds_of_date(response->headers[HEADER_RETRY_AFTER]);
    uint64_t now = (uint64_t)time(NULL);
    if (until > now)
        return until - now;

    /* The Hub sends RateLimit with every answer, but only a 429 means that the limit is reached. */
    const char *limit = response->status == 429 ? response->headers[HEADER_RATE_LIMIT] : NULL;
    while (limit && (limit = strchr(limit, ';'))) {
        limit += 1 + strspn(limit + 1, " ");
        if (strncmp(limit, "t=", 2) == 0 && parse_number(limit + 2, &seconds))
            return seconds;
    }
    return 0;
}

const char *response_status_text(const struct response *response)
{
    /* Not the server's own phrase, which could repeat a secret. */
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {400, " Bad Request"},
        {401, " Unauthorized"},
        {403, " Forbidden"},
        {404, " Not Found"},
        {407, " Proxy Authentication Required"},
        {410, " Gone"},
        {429, " Too Many Requests"},
        {500, " Internal Server Error"},
        {502, " Bad Gateway"},
        {503, " Service Unavailable"},
        {504, " Gateway Timeout"},
    };
    const char *phrase = "";
    for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
        if (phrases[i].status == response->status)
            phrase = phrases[i].phrase;
    static char text[64];
    snprintf(text, sizeof(text), "HTTP %d%s", response->status, phrase);
    return text;
}

int response_fail(const struct response *response, struct error *error)
{
    const char *status = response_status_text(response);
    switch (response->status) {
    case 404:
    case 410:
        return fail(error, ENOENT, "no such object (%s)", status);
    case 401:
    case 403:
    case 407:
        return fail(error, EACCES, "access is refused (%s)", status);
    default:
        return fail(error, EIO, "the server answered %s", status);
    }
}
