#include "fetcher/stores/hub_syntax.h"

#include <jansson.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "fetcher/http/uri.h"
#include "fetcher/parse.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* As in huggingface_hub, only these two kinds of revision may have bare slashes. Others use %2F. */
static size_t revision_length(const char *text)
{
    const char *last = after(text, "refs/convert/") ?: after(text, "refs/pr/") ?: text;
    return (size_t)(last - text) + strcspn(last, "/");
}

int hub_url_parse(const char *url, struct hub_url *parsed, struct error *error)
{
    static const char *const kinds[] = {"datasets", "spaces", "models"};
    const char *owner = url + strlen("hf://");
    parsed->kind = "models";
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const char *rest = after(owner, kinds[i]);
        if (rest && *rest == '/') {
            parsed->kind = kinds[i];
            owner = rest + 1;
            break;
        }
    }
    const char *slash = owner + strspn(owner, NAME_BYTES);
    const char *end = *slash == '/' ? slash + 1 + strspn(slash + 1, NAME_BYTES) : slash;
    size_t length = *end == '@' ? revision_length(end + 1) : 0;
    const char *path = length ? end + 1 + length : end;
    if (slash == owner || end <= slash + 1 || (*path && *path != '/'))
        return fail(error, EINVAL, "a URL of the Hub is hf://datasets/OWNER/NAME[@REVISION]/PATH");

    parsed->path = path + (*path == '/');
    parsed->repo = strndup(owner, (size_t)(end - owner));
    parsed->revision = length ? strndup(end + 1, length) : strdup("main");
    if (!parsed->repo || !parsed->revision)
        return fail_no_memory(error);
    return uri_decode(parsed->revision, false) ? 0 : fail(error, EINVAL, "the revision holds %%00");
}

void hub_url_cleanup(struct hub_url *url)
{
    free(url->repo);
    free(url->revision);
    *url = (struct hub_url){0};
}

static const char *member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}

static int fail_to_parse(struct error *error)
{
    return fail(error, EIO, "the server's answer is not that of the Hub's API: check HF_ENDPOINT");
}

int hub_parse_commit(const struct response *response, char commit[COMMIT_SIZE], struct error *error)
{
    json_auto_t *root = json_loadb(response->body, response->body_size, 0, NULL);
    const char *sha = member(root, "sha");
    size_t length = strspn(sha, "0123456789abcdef");
    if (length == 0 || length >= COMMIT_SIZE || sha[length])
        return fail_to_parse(error);
    stpcpy(commit, sha);
    return 0;
}

static int add_entry(struct listing *listing, const json_t *entry, struct error *error)
{
    const char *path = member(entry, "path"), *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const json_t *size = json_object_get(entry, "size");
    struct object object = {.is_folder = strcmp(member(entry, "type"), "directory") == 0};
    if (!*name || (!object.is_folder && (!json_is_integer(size) || json_integer_value(size) < 0)))
        return fail_to_parse(error);
    if (!object.is_folder) {
        object.size = (uint64_t)json_integer_value(size);
        /* The one that resolving the file gives as its ETag. */
        object.version = version_of_etag(member(json_object_get(entry, "lfs") ?: entry, "oid"));
    }
    return listing_add(listing, name, strlen(name), object) < 0 ? fail_no_memory(error) : 0;
}

/* Only the query is kept, since a mirror's links may name the Hub itself. */
static int find_next_page(const char *links, struct listing *listing, struct error *error)
{
    for (const char *start = links, *end;
         start && (start = strchr(start, '<')) && (end = strchr(start, '>')); start = end) {
        size_t length = strcspn(end, "<");
        if (!memmem(end, length, "rel=\"next\"", 10) && !memmem(end, length, "rel=next", 8))
            continue;
        const char *query = memchr(start, '?', (size_t)(end - start));
        if (!query || query + 1 == end)
            return fail_to_parse(error);
        listing->next_page = strndup(query + 1, (size_t)(end - query - 1));
        return listing->next_page ? 0 : fail_no_memory(error);
    }
    return 0;
}

int hub_parse_tree(const struct response *response, struct listing *listing, struct error *error)
{
    json_auto_t *root = json_loadb(response->body, response->body_size, 0, NULL);
    if (!json_is_array(root))
        return fail_to_parse(error);
    for (size_t i = 0; i < json_array_size(root); i++)
        if (add_entry(listing, json_array_get(root, i), error) < 0)
            return error->code;
    return find_next_page(response->headers[HEADER_LINK], listing, error);
}
