#include "fetcher/stores/bucket_xml.h"

#include <expat.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "fetcher/http/uri.h"
#include "fetcher/parse.h"

#define MAX_TEXT (8 * KIB)

/* Calls `on_element` at the end of each element, with its path, as "/Error/Code", and its text. */
struct walker {
    XML_Parser parser;
    bool (*on_element)(void *context, const char *path, const char *text);
    void *context;
    char path[256];
    char text[MAX_TEXT];
    size_t text_length;
    bool has_failed; /* expat may call handlers after it is told to stop */
};

static void give_up(struct walker *walker)
{
    walker->has_failed = true;
    XML_StopParser(walker->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct walker *walker = context;
    size_t length = strlen(walker->path);
    walker->text_length = 0;
    if (length + 1 + strlen(name) >= sizeof(walker->path))
        give_up(walker);
    else
        stpcpy(stpcpy(walker->path + length, "/"), name);
}

static void on_text(void *context, const char *text, int length)
{
    struct walker *walker = context;
    if (walker->text_length + (size_t)length >= MAX_TEXT) {
        give_up(walker);
        return;
    }
    memcpy(walker->text + walker->text_length, text, (size_t)length);
    walker->text_length += (size_t)length;
}

static void on_end(void *context, const char *name)
{
    struct walker *walker = context;
    if (walker->has_failed)
        return;
    walker->text[walker->text_length] = '\0';
    if (!walker->on_element(walker->context, walker->path, walker->text))
        give_up(walker);
    walker->path[strlen(walker->path) - strlen(name) - 1] = '\0';
    walker->text_length = 0;
}

/* No store declares entities, which could make a small reply expand without bound. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    give_up(context);
}

static bool walk(const char *xml, size_t size,
                 bool (*on_element)(void *, const char *, const char *), void *context)
{
    struct walker walker = {XML_ParserCreate(NULL), on_element, .context = context};
    if (!walker.parser)
        return false;
    XML_SetUserData(walker.parser, &walker);
    XML_SetElementHandler(walker.parser, on_start, on_end);
    XML_SetCharacterDataHandler(walker.parser, on_text);
    XML_SetStartDoctypeDeclHandler(walker.parser, on_doctype);
    bool is_valid = size > 0 && XML_Parse(walker.parser, xml, (int)size, true) == XML_STATUS_OK;
    XML_ParserFree(walker.parser);
    return is_valid;
}

static bool on_error_element(void *context, const char *path, const char *text)
{
    struct bucket_error *parsed = context;
    if (strcmp(path, "/Error/Code") == 0)
        snprintf(parsed->code, sizeof(parsed->code), "%s", text);
    else if (strcmp(path, "/Error/Region") == 0)
        snprintf(parsed->region, sizeof(parsed->region), "%s", text);
    /* A message that was cut could end in half a secret, which no search would find. */
    else if (strcmp(path, "/Error/Message") == 0 && strlen(text) < sizeof(parsed->message))
        stpcpy(parsed->message, text);
    return true;
}

void bucket_parse_error(const char *xml, size_t size, struct bucket_error *parsed)
{
    *parsed = (struct bucket_error){0};
    walk(xml, size, on_error_element, parsed);
}

/* That of a multipart upload is followed by "-" and the number of parts. */
static bool is_md5(const char *etag)
{
    etag += *etag == '"';
    return strspn(etag, "0123456789abcdefABCDEF") == 32 && strspn(etag, "0") < 32;
}

uint64_t bucket_version(const char *etag, const char *endpoint)
{
    uint64_t version = version_of_etag(etag);
    return version && endpoint && !is_md5(etag) ? version_mix(version, endpoint) : version;
}

/* Names stay whole keys until the end, since EncodingType may come after them. */
struct page {
    struct listing *listing;
    const char *endpoint;
    struct object object; /* the one being read */
    bool has_size, is_truncated, is_encoded;
};

static bool replace(char **string, const char *text)
{
    free(*string);
    return (*string = strdup(text));
}

static bool end_object(struct page *page)
{
    AUTO_FREE char *key = TAKE(page->object.name);
    bool is_added =
        key && page->has_size && listing_add(page->listing, key, strlen(key), page->object) == 0;
    page->object = (struct object){0};
    page->has_size = false;
    return is_added;
}

static bool on_listing_element(void *context, const char *path, const char *text)
{
    static const char root[] = "/ListBucketResult";
    struct page *page = context;
    if (strncmp(path, root, strlen(root)) != 0)
        return false;
    path += strlen(root);
    if (strcmp(path, "/Contents/Key") == 0)
        return replace(&page->object.name, text);
    if (strcmp(path, "/Contents") == 0)
        return end_object(page);
    if (strcmp(path, "/CommonPrefixes/Prefix") == 0)
        return listing_add(page->listing, text, strlen(text), (struct object){.is_folder = true}) ==
               0;
    if (strcmp(path, "/NextContinuationToken") == 0)
        return replace(&page->listing->next_page, text);

    if (strcmp(path, "/Contents/Size") == 0)
        page->has_size = parse_number(text, &page->object.size);
    else if (strcmp(path, "/Contents/ETag") == 0)
        page->object.version = bucket_version(text, page->endpoint);
    else if (strcmp(path, "/Contents/LastModified") == 0)
        page->object.modified_seconds = parse_iso_time(text);
    else if (strcmp(path, "/IsTruncated") == 0)
        page->is_truncated = strcmp(text, "true") == 0;
    else if (strcmp(path, "/EncodingType") == 0)
        page->is_encoded = strcmp(text, "url") == 0;
    return true;
}

/* Turns the key into a name within the folder. False if it is not in that folder. */
static bool shorten(struct object *entry, const char *prefix, bool is_encoded)
{
    char *key = entry->name;
    size_t prefix_length = strlen(prefix);
    if ((is_encoded && !uri_decode(key, true)) || strncmp(key, prefix, prefix_length) != 0)
        return false;
    memmove(key, key + prefix_length, strlen(key + prefix_length) + 1);
    char *slash = strchr(key, '/');
    if (!slash)
        return true;
    /* Some servers list a subfolder's marker as an object. */
    *entry = (struct object){.name = key, .is_folder = true};
    *slash = '\0';
    return !slash[1];
}

/* The folder's own key, or the empty object by which Hadoop marks a subfolder. */
static bool is_marker(const struct object *entry)
{
    const char *suffix = strrchr(entry->name, '_');
    return !*entry->name || (entry->size == 0 && suffix && strcmp(suffix, "_$folder$") == 0);
}

static void drop_markers(struct listing *listing)
{
    size_t kept = 0;
    for (size_t i = 0; i < listing->count; i++) {
        if (is_marker(&listing->entries[i]))
            free(listing->entries[i].name);
        else
            listing->entries[kept++] = listing->entries[i];
    }
    listing->count = kept;
}

int bucket_parse_listing(const char *xml, size_t size, const char *prefix, const char *endpoint,
                         struct listing *listing, struct error *error)
{
    struct page page = {.listing = listing, .endpoint = endpoint};
    bool is_valid = walk(xml, size, on_listing_element, &page);
    free(page.object.name);
    if (!is_valid)
        return fail(error, EIO,
                    "the server's answer is no listing of a bucket: check the endpoint");
    if (!page.is_truncated)
        free(TAKE(listing->next_page));
    else if (!listing->next_page || !*listing->next_page)
        return fail(error, EIO, "the server cut the listing short, and gave no way to go on");
    for (size_t i = 0; i < listing->count; i++)
        if (!shorten(&listing->entries[i], prefix, page.is_encoded))
            return fail(error, EIO, "the server listed a key that is not in the folder");

    bool exists = listing->count > 0 || page.is_truncated;
    drop_markers(listing);
    return exists;
}
