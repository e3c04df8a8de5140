/* Where a large value lies, so that it can be read alone. */
#pragma once

#include "source/fetch.h"
#include "source/parquet/bytes.h"

enum place_kind {
    PLACE_RAW,    /* in the Parquet file, as it is */
    PLACE_SNAPPY, /* in the Parquet file, within Snappy blocks that refer to nothing before them */
    PLACE_COPY,   /* in the file's unpacked copy */
};

struct place {
    uint64_t offset;
    uint32_t kind;
    uint32_t size; /* of the value */
    /* For Snappy: the blocks' size, and how many bytes they hold before and after the value. */
    uint32_t stored_size, before, after;
    uint32_t unused;
};

/* Fails as fetch_value() does. */
int place_read(const struct place *place, const struct source_file *file,
               const struct source_file *copy, struct fetch *fetch, struct value *value,
               struct error *error);

/* Unpacks Snappy elements that hold exactly `size` bytes. Returns 0, -EBADMSG or -ENOMEM. */
int snappy_unpack_blocks(struct cursor blocks, uint8_t *out, size_t size);
