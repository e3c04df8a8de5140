/* Shards that are compressed whole cannot be read in place, so the cache folder gets a copy. */
#pragma once

#include "source/source.h"

/* Keeps the copies from eviction until it is freed. */
struct unpacked;

/* Whether a file that starts with these SOURCE_HEAD_SIZE bytes needs unpacking. */
bool is_compressed(const uint8_t *head);

/*
 * Unpacks those of `files` that are compressed, in parallel and once for all who ask. If
 * `candidates` is not NULL, only those that it marks are looked at. Errors name the original.
 */
int unpack_files(const struct source_request *request, const struct source_file *files,
                 const bool *candidates, size_t count, struct unpacked **opened,
                 struct error *error);

/* What to read in place of each file: its copy, or itself. */
const struct source_file *unpacked_files(const struct unpacked *unpacked);
void unpacked_free(struct unpacked *unpacked);
