/*
 * Reads ranges of Arrow buffers. A compressed buffer can only be unpacked whole, so it is kept in
 * the memory cache for the other rows of its batch. For random reads, see also unpacked.h.
 */
#pragma once

#include "source/arrow/batches.h"

/* In a compressed batch, each buffer that is not empty starts with its unpacked size. */
#define BUFFER_PREFIX_SIZE 8

struct stored_buffer {
    enum codec codec;   /* none if compression would have gained nothing */
    struct extent data; /* after the prefix */
    uint64_t size;      /* unpacked */
};

/* `prefix` is the start of `buffer`, and is not read if that is too short. */
int buffer_parse_prefix(const uint8_t *prefix, enum codec codec, struct extent buffer,
                        struct stored_buffer *stored, struct error *error);

/* A dataset's handle on the memory cache. Threads share it. */
struct buffer_cache;

/* Borrows the request's files and path. NULL if out of memory. */
struct buffer_cache *buffer_cache_for(const struct source_request *request);
void buffer_cache_free(struct buffer_cache *cache);

struct buffer_reader {
    struct buffer_cache *cache;
    struct fetch *fetch;
    const struct source_file *file;
    enum codec codec;
};

/* Sets the bytes and size of `part`, which starts zeroed. Fails as fetch_bytes() does. */
int buffer_read(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                uint64_t size, struct value *part, struct error *error);

/* Like buffer_read(), for a cell's own bytes, of which the caller may want only an excerpt. */
int buffer_read_value(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                      uint64_t size, struct value *value, struct error *error);

/*
 * Says where a buffer of at least `size` bytes lies: in the file, or in a block that is already
 * unpacked. Reads nothing.
 */
bool buffer_place_records(const struct buffer_reader *reader, struct extent buffer, uint64_t size,
                          struct records *records);
