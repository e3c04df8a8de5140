#include "fetcher/http/download.h"

#include <string.h>

#include "fetcher/parse.h"

uint64_t download_position(const struct download *download)
{
    return download->offset + download->filled;
}

static int fail_without_ranges(struct error *error)
{
    return fail(error, EIO,
                "the server ignores Range requests, which an object of over %zu MiB needs: use "
                "another server, or download the file",
                MAX_WHOLE_OBJECT / MIB);
}

static int fail_stale(struct error *error)
{
    return fail(error, ESTALE, "the object changed while it was read");
}

/* Reads "bytes FIRST-LAST/SIZE". */
static bool parse_content_range(const char *text, struct download_part *part, uint64_t *size)
{
    uint64_t last = 0;
    if (!text || strncasecmp(text, "bytes ", 6) != 0)
        return false;
    text = parse_number(text + 6, &part->position);
    text = text && *text == '-' ? parse_number(text + 1, &last) : NULL;
    text = text && *text == '/' ? parse_number(text + 1, size) : NULL;
    part->end = last + 1;
    return text && !*text && part->position <= last && last < *size;
}

static int locate_part(struct download_part *part, const struct response *response, uint64_t *size,
                       struct error *error)
{
    uint64_t length;
    bool has_length = response_number(response, HEADER_CONTENT_LENGTH, &length);
    /* Some servers send a range with the status 200. */
    if (response->status == 200 && !response->headers[HEADER_CONTENT_RANGE]) {
        part->position = 0;
        part->end = *size = has_length ? length : SIZE_UNKNOWN;
        return has_length && length > MAX_WHOLE_OBJECT ? fail_without_ranges(error) : 0;
    }
    if (!parse_content_range(response->headers[HEADER_CONTENT_RANGE], part, size) ||
        (has_length && length != part->end - part->position))
        return fail(error, EIO, "the server's Content-Range is missing or invalid");
    if (part->position > part->asked || part->end <= part->asked)
        return fail(error, EIO, "the server sent another range than was asked for");
    return 0;
}

int download_begin(struct download *download, struct download_part *part,
                   const struct response *response, struct error *error)
{
    uint64_t size, version = response_version(response);
    if (locate_part(part, response, &size, error) < 0)
        return error->code;
    if (download->generation == 0 || version != download->version || size != download->size) {
        download->generation++;
        download->version = version;
        download->size = size;
        download->filled = 0;
    }
    part->generation = download->generation;
    return part->position > download_position(download) ? fail_stale(error) : 0;
}

int download_write(struct download *download, struct download_part *part, const void *bytes,
                   size_t size, struct error *error)
{
    if (part->generation != download->generation)
        return fail_stale(error);
    if (size > part->end - part->position)
        return fail(error, EIO, "the server sent more bytes than it announced");
    uint64_t start = part->position, wanted = download_position(download);
    part->position += size;
    if (part->end == SIZE_UNKNOWN && part->position > MAX_WHOLE_OBJECT)
        return fail_without_ranges(error);

    uint64_t end = MIN(part->position, download->offset + download->length);
    if (end > wanted) {
        memcpy(download->buffer + download->filled, (const uint8_t *)bytes + (wanted - start),
               end - wanted);
        download->filled += end - wanted;
    }
    return 0;
}

void download_end(struct download *download, const struct download_part *part)
{
    if (part->generation == download->generation && part->end == SIZE_UNKNOWN)
        download->size = part->position;
}

bool download_is_complete(const struct download *download)
{
    return download->generation > 0 && download->size != SIZE_UNKNOWN &&
           (download->filled == download->length || download_position(download) >= download->size);
}
