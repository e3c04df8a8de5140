#include "fetcher/http/uri.h"

#include <ctype.h>
#include <curl/curl.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/url.h"

char *uri_encode(const char *text, const char *kept)
{
    static const char digits[] = "0123456789ABCDEF";
    char *encoded = malloc(3 * strlen(text) + 1), *out = encoded;
    if (!encoded)
        return NULL;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (isalnum(*at) || strchr("-._~", *at) || strchr(kept, *at)) {
            *out++ = (char)*at;
        } else {
            *out++ = '%';
            *out++ = digits[*at >> 4];
            *out++ = digits[*at & 15];
        }
    }
    *out = '\0';
    return encoded;
}

bool uri_decode(char *text, bool plus_is_space)
{
    char *out = text;
    for (const char *at = text; *at; at++, out++) {
        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            *out = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            if (!*out)
                return false;
            at += 2;
        } else {
            *out = *at == '+' && plus_is_space ? ' ' : *at;
        }
    }
    *out = '\0';
    return true;
}

static const char *after_scheme(const char *url)
{
    const char *separator = strstr(url, "://");
    return separator ? separator + 3 : url;
}

size_t uri_origin_length(const char *url)
{
    const char *authority = after_scheme(url);
    return (size_t)(authority - url) + strcspn(authority, "/?#");
}

const char *uri_host(const char *url)
{
    const char *at_sign = memrchr(url, '@', uri_origin_length(url));
    return at_sign ? at_sign + 1 : after_scheme(url);
}

bool uri_same_origin(const char *left, const char *right)
{
    size_t length = uri_origin_length(left);
    return length == uri_origin_length(right) && strncasecmp(left, right, length) == 0;
}

/* Parses `url`, then applies `relative` if there is one. NULL unless that gives a web URL. */
static char *normalise(const char *url, const char *relative)
{
    CURLU *parsed = curl_url();
    char *text = NULL;
    if (parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        (!relative || curl_url_set(parsed, CURLUPART_URL, relative, 0) == CURLUE_OK))
        curl_url_get(parsed, CURLUPART_URL, &text, CURLU_NO_DEFAULT_PORT);
    char *copy = text && is_web_url(text) ? strdup(text) : NULL;
    curl_free(text);
    curl_url_cleanup(parsed);
    return copy;
}

int uri_redirect(const char *base, const char *location, char **url, struct error *error)
{
    if (!location || !*location)
        return fail(error, EIO, "the server redirects, but does not say where to");
    AUTO_FREE char *encoded = uri_encode(location, URI_PUNCTUATION);
    if (!encoded)
        return fail_no_memory(error);
    AUTO_FREE char *next = normalise(base, encoded);
    if (!next)
        return fail(error, EIO, "the server redirects to something that is no http or https URL");
    if (strncmp(base, "https:", 6) == 0 && strncmp(next, "https:", 6) != 0)
        return fail(error, EIO, "the server redirects from https to http, which is not safe");
    *url = TAKE(next);
    return 0;
}

int uri_endpoint(const char *name, const char *value, const char *scheme, char **url,
                 struct error *error)
{
    AUTO_FREE char *whole =
        text_format("%s%s", scheme && !strstr(value, "://") ? scheme : "", value);
    if (!whole)
        return fail_no_memory(error);
    char *endpoint = strpbrk(whole, "?#@") ? NULL : normalise(whole, NULL);
    if (!endpoint)
        return fail(error, EINVAL, "%s must be an http or https URL, with no query or password",
                    name);
    for (char *end = endpoint + strlen(endpoint); end[-1] == '/';)
        *--end = '\0';
    *url = endpoint;
    return 0;
}
