#include "fetcher/stores/secrets.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/patterns.h"
#include "common/text.h"
#include "common/url.h"
#include "fetcher/http/uri.h"
#include "fetcher/names.h"

/* One of the URLs that a source's braces stand for. */
struct covered {
    char *url;
    const char *source;
    bool is_ambiguous;
};

static struct strings sources;
static struct names covered_urls;

void web_url_cleanup(struct web_url *parts)
{
    free(parts->bare);
    free(parts->login);
    free(parts->query);
    *parts = (struct web_url){0};
}

/* False if memory is short. */
static bool split(const char *url, struct web_url *parts)
{
    const char *login = strstr(url, "://") + 3, *host = uri_host(url);
    const char *end = host + strcspn(host, "?#");
    parts->bare = text_format("%.*s%.*s", (int)(login - url), url, (int)(end - host), host);
    if (host > login && !(parts->login = strndup(login, (size_t)(host - 1 - login))))
        return false;
    if (*end == '?' && !(parts->query = strndup(end + 1, strcspn(end + 1, "#"))))
        return false;
    return parts->bare;
}

static bool have_same_secrets(const char *left, const char *right)
{
    AUTO(web_url) struct web_url first = {0};
    AUTO(web_url) struct web_url second = {0};
    return split(left, &first) && split(right, &second) &&
           strcmp(first.login ?: "", second.login ?: "") == 0 &&
           strcmp(first.query ?: "", second.query ?: "") == 0;
}

static int cover(char *url, const char *source, struct error *error)
{
    for (char *end = url + strlen(url); end > url && end[-1] == '/';)
        *--end = '\0';
    struct covered *covered = names_add(&covered_urls, url, sizeof(*covered));
    if (!covered)
        return fail_no_memory(error);
    if (covered->source && !have_same_secrets(covered->source, source))
        covered->is_ambiguous = true;
    covered->source = source;
    return 0;
}

/* With these two, a pattern's braces are expanded and all else is taken as written. */
static int has_no_braces(void *context, const char *path, size_t length, struct error *error)
{
    return !memchr(path, '{', length);
}

static int list_nothing(void *context, const char *folder, struct glob_matches *matches,
                        struct error *error)
{
    return 0;
}

int secrets_add(const char *source, struct error *error)
{
    if (!is_web_url(source))
        return 0;
    AUTO(web_url) struct web_url parts = {0};
    if (strings_add(&sources, strdup(source)) < 0 || !split(source, &parts))
        return fail_no_memory(error);
    source = sources.items[sources.count - 1];

    /* It is for the engine to report a bad pattern. */
    AUTO(strings) struct strings urls = {0};
    struct pattern_files files = {.exists = has_no_braces, .list = list_nothing};
    if (pattern_expand_in(files, parts.bare, &urls, error) == -ENOMEM)
        return -ENOMEM;
    for (size_t i = 0; i < urls.count; i++)
        if (cover(urls.items[i], source, error) < 0)
            return error->code;
    return cover(parts.bare, source, error);
}

/* Shortens `url` as it goes. */
static const struct covered *find_nearest(char *url)
{
    const char *path = url + uri_origin_length(url);
    for (;;) {
        const struct covered *covered = names_find(&covered_urls, url);
        char *slash = strrchr(path, '/');
        if (covered || !slash)
            return covered;
        *slash = '\0';
    }
}

int secrets_restore(const char *url, struct web_url *parts, struct error *error)
{
    if (!split(url, parts))
        return fail_no_memory(error);
    if (parts->login || parts->query || covered_urls.count == 0)
        return 0;
    AUTO_FREE char *scratch = strdup(parts->bare);
    if (!scratch)
        return fail_no_memory(error);
    const struct covered *covered = find_nearest(scratch);
    if (!covered)
        return 0;
    if (covered->is_ambiguous)
        return fail(error, EINVAL,
                    "two sources differ only in their query or password, which feedd treats as "
                    "secrets and not as part of a file's name");
    AUTO(web_url) struct web_url source = {0};
    if (!split(covered->source, &source))
        return fail_no_memory(error);
    parts->login = TAKE(source.login);
    parts->query = TAKE(source.query);
    return 0;
}
