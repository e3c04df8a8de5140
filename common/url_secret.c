#include "common/url_secret.h"

#include "common/text.h"
#include "common/url.h"

static const char *after_scheme(const char *url)
{
    return strstr(url, "://") + 3;
}

/* The @ that ends user:password, as a parser of URLs would find it, or NULL. */
static const char *find_user_end(const char *url)
{
    const char *authority = after_scheme(url);
    return is_web_url(url) ? memrchr(authority, '@', strcspn(authority, "/?#")) : NULL;
}

/* The @ after a colon that starts no port, or NULL. */
static const char *find_stray_password_end(const char *url)
{
    const char *authority = after_scheme(url);
    const char *colon = authority + strcspn(authority, ":/?#[");
    if (*colon != ':' || find_user_end(url))
        return NULL;
    size_t digits = strspn(colon + 1, "0123456789{.,}"); /* ports may be in braces */
    bool is_port = digits > 0 && strchr("/?#", colon[1 + digits]);
    return is_port ? NULL : strchr(colon, '@');
}

bool url_has_stray_password(const char *path)
{
    return is_url(path) && find_stray_password_end(path);
}

char *url_without_secret(const char *path)
{
    if (!is_url(path))
        return strdup(path);
    const char *authority = after_scheme(path);
    const char *user_end = find_user_end(path) ?: find_stray_password_end(path);
    const char *host = user_end ? user_end + 1 : authority;
    size_t length = is_web_url(path) ? strcspn(host, "?#") : strlen(host);
    return text_format("%.*s%.*s", (int)(authority - path), path, (int)length, host);
}

static void cut(char *start, const char *end)
{
    memmove(start, end, strlen(end) + 1);
}

void url_hide_secrets(char *text)
{
    for (char *url = text; (url = strstr(url, "http")); url++) {
        if (!is_web_url(url))
            continue;
        char *authority = strstr(url, "://") + 3;
        const char *user_end = memrchr(authority, '@', strcspn(authority, "/? "));
        if (user_end)
            cut(authority, user_end + 1);
        char *query = url + strcspn(url, "? ");
        const char *end = query + strcspn(query, " ");
        while (end > query && strchr(":,'", end[-1])) /* the message's own punctuation */
            end--;
        cut(query, end);
    }
}
