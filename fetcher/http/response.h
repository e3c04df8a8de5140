/* What a server answered: the status, the headers that the stores use, and a small body. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fetcher/job.h"

enum header {
    HEADER_BUCKET_REGION,
    HEADER_CONTENT_ENCODING,
    HEADER_CONTENT_LENGTH,
    HEADER_CONTENT_RANGE,
    HEADER_CONTENT_TYPE,
    HEADER_ERROR_CODE,
    HEADER_ETAG,
    HEADER_LAST_MODIFIED,
    HEADER_LINK,
    HEADER_LINKED_ETAG,
    HEADER_LINKED_SIZE,
    HEADER_LOCATION,
    HEADER_RATE_LIMIT,
    HEADER_RETRY_AFTER,
    HEADER_STORED_ENCODING,
    HEADER_COUNT,
};

/* Starts zeroed. */
struct response {
    int status;
    char *headers[HEADER_COUNT]; /* NULL for those that did not come */
    char *body;                  /* NULL if it is empty, or went into a job's buffer */
    size_t body_size, body_capacity;
};

/* Takes one line of the head. A status line starts afresh. 0 or -ENOMEM. */
int response_add_line(struct response *response, const char *line, size_t length);

/* 0 or -ENOMEM. */
int response_add_body(struct response *response, const void *bytes, size_t size);

void response_cleanup(struct response *response);

bool response_is_success(const struct response *response);
bool response_is_redirect(const struct response *response);

/* False unless the header is a number. */
bool response_number(const struct response *response, enum header header, uint64_t *value);

/* Whether the header, which lists encodings, says that the bytes are packed. */
bool response_is_encoded(const struct response *response, enum header header);

/* From the ETag, or else Last-Modified, or else 0. */
uint64_t response_version(const struct response *response);

struct object response_object(const struct response *response, uint64_t size);

/* How long the server asks to be left alone, by Retry-After or RateLimit. 0 if it does not say. */
uint64_t response_wait_seconds(const struct response *response);

/* For error texts, as "HTTP 404 Not Found". The next call overwrites it. */
const char *response_status_text(const struct response *response);

/* Fails with ENOENT, EACCES or EIO, as the status suggests. */
int response_fail(const struct response *response, struct error *error);
