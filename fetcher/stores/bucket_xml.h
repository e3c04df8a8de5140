/* The XML of S3, which Google Cloud Storage also speaks. */
#pragma once

#include "fetcher/job.h"

/* Each is empty if it was not given. */
struct bucket_error {
    char code[64], message[400], region[64];
};

/* Accepts a body that is empty, cut or no XML. */
void bucket_parse_error(const char *xml, size_t size, struct bucket_error *parsed);

/*
 * An ETag that is no MD5, such as one made of a date and a size, may mean other bytes at another
 * endpoint. So its version depends on `endpoint`, which is NULL for the cloud's own.
 */
uint64_t bucket_version(const char *etag, const char *endpoint);

/*
 * Reads a page of ListObjectsV2, leaving out directory markers. Names lose the `prefix` that was
 * listed. Returns whether anything has that prefix, a marker included, or an error.
 */
int bucket_parse_listing(const char *xml, size_t size, const char *prefix, const char *endpoint,
                         struct listing *listing, struct error *error);
