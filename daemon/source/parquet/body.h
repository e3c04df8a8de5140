/*
 * The bytes of one page, unpacked a little at a time, because a page of photos can hold a gigabyte.
 * Calls block.
 */
#pragma once

#include "source/parquet/place.h"

/* Numbers from parquet.thrift. */
enum page_codec {
    PAGE_RAW,
    PAGE_SNAPPY,
    PAGE_GZIP,
    PAGE_LZO,
    PAGE_BROTLI,
    PAGE_HADOOP_LZ4,
    PAGE_ZSTD,
    PAGE_LZ4,
};

/* Bytes that have arrived, of which the first `used` have been taken. */
struct window {
    struct buffer buffer;
    size_t used;
};

/* Starts zeroed but for `reader`, and serves one page after another. */
struct body {
    struct file_reader *reader;
    struct window input, output;
    uint64_t next, end; /* in the file: what has not been read yet */
    uint32_t checksum;  /* of what has been read */
    bool has_checksum;

    enum page_codec codec;
    uint64_t start;          /* in the file, of the compressed part */
    uint64_t size, produced; /* unpacked bytes */
    void *decoder;           /* the codec's state, or NULL */

    /* Where each Snappy block starts and the last one ends, as uint64_t. Empty if they depend on
     * each other. */
    struct buffer block_positions, block_offsets;
};

void body_open(struct body *body, uint64_t offset, uint64_t stored_size, bool has_checksum);

/* Takes bytes that precede the compressed part. They are valid until the next call. */
int body_take_stored(struct body *body, size_t size, struct cursor *bytes, struct error *error);

/* Declares that the rest of the page unpacks to `size` bytes. */
int body_start(struct body *body, uint64_t codec, uint64_t size, struct error *error);

static inline uint64_t body_left(const struct body *body)
{
    return body->size - body->produced + (body->output.buffer.size - body->output.used);
}

/* Unpacks until `size` bytes are ready. For body_take(). */
int body_fill(struct body *body, size_t size, struct error *error);

/* Takes unpacked bytes. They are valid until the next call. */
static inline int body_take(struct body *body, size_t size, struct cursor *bytes,
                            struct error *error)
{
    struct window *output = &body->output;
    if (size >= output->buffer.size - output->used && body_fill(body, size, error) < 0)
        return error->code;
    *bytes = cursor_over(output->buffer.bytes + output->used, size);
    output->used += size;
    return 0;
}

/* Whether the `size` bytes just taken are worth reading from the file, and if so, where. */
bool body_locate(const struct body *body, size_t size, struct place *place);

/* Reads what is left of the page if it has a checksum, and compares that. */
int body_verify(struct body *body, uint32_t checksum, struct error *error);

void body_cleanup(struct body *body);
