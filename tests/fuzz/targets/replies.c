/*
 * What the fetcher is sent. The first byte chooses the parser. Then come a response's head, an
 * empty line and a body; or for a download, several responses with a form feed between them.
 */
#include <string.h>

#include "common/cleanup.h"
#include "fetcher/credentials/keys.h"
#include "fetcher/http/download.h"
#include "fetcher/http/uri.h"
#include "fetcher/stores/bucket_xml.h"
#include "fetcher/stores/hub_syntax.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return fuzz_mutate_text(data, size, capacity, seed);
}

static void read_response(const char *text, const char *end, struct response *response)
{
    for (const char *newline; (newline = memchr(text, '\n', (size_t)(end - text)));) {
        const char *line = text;
        text = newline + 1;
        if (newline == line)
            break;
        REQUIRE(response_add_line(response, line, (size_t)(text - line)) == 0);
    }
    REQUIRE(response_add_body(response, text, (size_t)(end - text)) == 0);
}

static int check_headers(const struct response *response, struct error *error)
{
    response_object(response, 0);
    response_wait_seconds(response);
    response_is_encoded(response, HEADER_CONTENT_ENCODING);
    AUTO_FREE char *url = NULL;
    if (uri_redirect("https://host/a/b?c", response->headers[HEADER_LOCATION], &url, error) < 0)
        return error->code;
    REQUIRE(strncmp(url, "https://", 8) == 0 && !strpbrk(url, " \r\n"));
    return 0;
}

static int check_listing(int result, const struct listing *listing)
{
    for (size_t i = 0; result >= 0 && i < listing->count; i++) {
        const struct object *entry = &listing->entries[i];
        REQUIRE(*entry->name && !strchr(entry->name, '/') && entry->size <= INT64_MAX);
    }
    REQUIRE(result < 0 || !listing->next_page || *listing->next_page);
    return result;
}

static int parse_one(char parser, const char *text, const char *end, struct error *error)
{
    AUTO(response) struct response response = {0};
    AUTO(listing) struct listing listing = {0};
    AUTO(keys) struct keys keys = {0};
    struct bucket_error said;
    char commit[COMMIT_SIZE];
    read_response(text, end, &response);
    const char *body = response.body;
    size_t size = response.body_size;
    switch (parser) {
    case 'l':
        return check_listing(bucket_parse_listing(body, size, "d/", "http://host", &listing, error),
                             &listing);
    case 'e':
        bucket_parse_error(body, size, &said);
        return 0;
    case 't':
        return check_listing(hub_parse_tree(&response, &listing, error), &listing);
    case 'c':
        return hub_parse_commit(&response, commit, error);
    case 'k':
        return keys_parse(&keys, body, size, error);
    default:
        return check_headers(&response, error);
    }
}

/* Stands for the object's byte there, so that a misplaced one or one of another version shows. */
static uint8_t byte_at(uint64_t position, uint64_t version)
{
    return (uint8_t)(position + version);
}

static int add_part(struct download *download, const struct response *response, struct error *error)
{
    struct download_part part = {.asked = download_position(download)};
    int result = download_begin(download, &part, response, error);
    for (size_t sent = 0; result == 0 && sent < response->body_size;) {
        uint8_t bytes[7];
        size_t size = MIN(sizeof(bytes), response->body_size - sent);
        for (size_t i = 0; i < size; i++)
            bytes[i] = byte_at(part.position + i, response_version(response));
        result = download_write(download, &part, bytes, size, error);
        sent += size;
    }
    if (result == 0)
        download_end(download, &part);
    return result == -ESTALE ? 0 : result;
}

static int assemble(const char *text, const char *end, struct error *error)
{
    uint8_t buffer[20];
    struct download download = {buffer, .offset = 10, .length = sizeof(buffer)};
    while (text < end && !download_is_complete(&download)) {
        const char *next = memchr(text, '\f', (size_t)(end - text)) ?: end;
        AUTO(response) struct response response = {0};
        read_response(text, next, &response);
        if (add_part(&download, &response, error) < 0)
            return error->code;
        for (size_t i = 0; i < download.filled; i++)
            REQUIRE(buffer[i] == byte_at(download.offset + i, download.version));
        text = next + (next < end);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const char *text = (const char *)data + 1, *end = (const char *)data + size;
    struct error error = {0};
    if ((*data == 'd' ? assemble(text, end, &error) : parse_one((char)*data, text, end, &error)) <
        0)
        fuzz_refused(&error);
    return 0;
}
