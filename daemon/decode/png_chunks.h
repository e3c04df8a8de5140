/* Walks the chunks of a PNG file. */
#pragma once

#include "decode/bytes.h"
#include "decode/decode.h"

#define SIGNATURE "\x89PNG\r\n\x1a\n"
#define SIGNATURE_BYTES (sizeof(SIGNATURE) - 1)
#define CHUNK_FRAME_BYTES 12 /* length, type and checksum */

struct chunk {
    const uint8_t *type, *data;
    size_t size;
};

/* Reads the chunk at `*offset` and advances past it. False if no complete chunk is there. */
static inline bool next_chunk(const struct encoded_image *file, size_t *offset, struct chunk *chunk)
{
    const uint8_t *start = file->data + *offset;
    size_t left = file->size - *offset;
    if (left < CHUNK_FRAME_BYTES || load_be32(start) > left - CHUNK_FRAME_BYTES)
        return false;
    *chunk = (struct chunk){.type = start + 4, .data = start + 8, .size = load_be32(start)};
    *offset += chunk->size + CHUNK_FRAME_BYTES;
    return true;
}

static inline bool chunk_is(const struct chunk *chunk, const char *type)
{
    return memcmp(chunk->type, type, 4) == 0;
}
