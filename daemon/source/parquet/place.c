#include "source/parquet/place.h"

#include <snappy-c.h>

#include "common/cleanup.h"

#define MAX_VARINT_SIZE 10

int snappy_unpack_blocks(struct cursor blocks, uint8_t *out, size_t size)
{
    /* The library wants a stream, which starts with its unpacked size. */
    AUTO_FREE uint8_t *stream = malloc(MAX_VARINT_SIZE + cursor_left(&blocks));
    if (!stream)
        return -ENOMEM;
    uint8_t *end = stream;
    size_t left = size;
    for (; left >= 0x80; left >>= 7)
        *end++ = (uint8_t)(left | 0x80);
    *end++ = (uint8_t)left;
    end = mempcpy(end, blocks.at, cursor_left(&blocks));
    snappy_status status =
        snappy_uncompress((const char *)stream, (size_t)(end - stream), (char *)out, &size);
    return status == SNAPPY_OK ? 0 : -EBADMSG;
}

int place_read(const struct place *place, const struct source_file *file,
               const struct source_file *copy, struct fetch *fetch, struct value *value,
               struct error *error)
{
    if (place->kind != PLACE_SNAPPY)
        return fetch_value(fetch, place->kind == PLACE_RAW ? file : copy, place->offset,
                           place->size, value, error);
    if (fetch->excerpt.whole_size == EXCERPT_OF_ANY) {
        value->omitted = place->size;
        return 0;
    }
    const uint8_t *stored;
    int result = fetch_bytes(fetch, file, place->offset, place->stored_size, &stored, error);
    if (result < 0)
        return result;
    size_t size = (size_t)place->before + place->size + place->after;
    uint8_t *bytes = value->owned = malloc(size);
    result = bytes ? snappy_unpack_blocks(cursor_over(stored, place->stored_size), bytes, size)
                   : -ENOMEM;
    if (result < 0)
        return result == -ENOMEM ? fail_no_memory(error)
                                 : fail(error, EBADMSG, "its Snappy data is damaged");
    value->bytes = bytes + place->before;
    value->size = place->size;
    return 0;
}
