#include "common/url_secret.h"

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

static void cut(char *start, const char *end)
{
    memmove(start, end, strlen(end) + 1);
}

static void cut_secret(char *url)
{
    char *authority = strstr(url, "://") + 3;
    const char *user_end = find_user_end(url) ?: find_stray_password_end(url);
    if (user_end)
        cut(authority, user_end + 1);
    if (is_web_url(url))
        authority[strcspn(authority, "?#")] = '\0';
}

char *url_without_secret(const char *path)
{
    char *copy = strdup(path);
    if (copy && is_url(copy))
        cut_secret(copy);
    return copy;
}

void url_hide_secrets(char *text)
{
    for (char *url = text; *url; url++) {
        if (!is_url(url))
            continue;
        char *end = url + strcspn(url, " ");
        while (strchr(":;,.'\")]", end[-1])) /* the message's own punctuation */
            end--;
        char next = *end;
        *end = '\0';
        cut_secret(url);
        char *rest = url + strlen(url);
        *end = next;
        cut(rest, end);
    }
}
