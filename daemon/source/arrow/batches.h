/*
 * The index of an Arrow file. A record is a batch_head, a batch_array for each field of the schema,
 * and an extent for each buffer that views point into, all perhaps unaligned. A dictionary is a
 * record too, with one array and no rows of the file.
 */
#pragma once

#include "source/arrow/schema.h"
#include "source/source.h"

enum codec {
    CODEC_NONE,
    CODEC_LZ4,
    CODEC_ZSTD
};

struct batch_head {
    uint64_t first_row; /* in the file */
    uint32_t codec, arrays;
    /* For a delta dictionary: its first key, and how many records back the one it extends is. */
    uint64_t first_key, earlier;
};

struct extent {
    uint64_t offset, size; /* in the file */
};

struct batch_array {
    uint64_t length, nulls;
    struct extent buffers[3];
    uint64_t dictionary;                 /* how many records back its dictionary is; 0 for none */
    uint32_t first_viewed, viewed_count; /* among the extents that end the record */
};

static inline struct batch_head batch_head(struct index_record record)
{
    struct batch_head head;
    memcpy(&head, record.bytes, sizeof(head));
    return head;
}

static inline struct batch_array batch_array(struct index_record record, size_t field)
{
    struct batch_array array;
    memcpy(&array, record.bytes + sizeof(struct batch_head) + field * sizeof(array), sizeof(array));
    return array;
}

/* One of the buffers that the record's views point into. */
static inline struct extent batch_viewed_buffer(struct index_record record, size_t number)
{
    struct extent buffer;
    size_t start =
        sizeof(struct batch_head) + batch_head(record).arrays * sizeof(struct batch_array);
    memcpy(&buffer, record.bytes + start + number * sizeof(buffer), sizeof(buffer));
    return buffer;
}

/*
 * Indexes one of the request's files, which must have the `expected` schema, and its features if
 * `compare_features`. The part's meta gets "rows", "compressed" if any batch is, and "unfinished"
 * for a stream without an end marker. Errors do not name the file.
 */
int batches_index(const struct source_request *request, size_t number,
                  const struct arrow_schema *expected, bool compare_features,
                  struct index_part *part, struct error *error);
