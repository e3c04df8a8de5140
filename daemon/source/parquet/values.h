/* Decodes the values of a page, one at a time. Calls block. */
#pragma once

#include "source/parquet/body.h"
#include "source/parquet/integers.h"
#include "source/parquet/ipc.h"
#include "source/parquet/schema.h"

/* Numbers from parquet.thrift. */
enum {
    ENCODING_PLAIN = 0,
    ENCODING_OLD_DICTIONARY = 2,
    ENCODING_RLE = 3,
    ENCODING_BIT_PACKED = 4,
    ENCODING_DELTA = 5,
    ENCODING_DELTA_LENGTHS = 6,
    ENCODING_DELTA_BYTES = 7,
    ENCODING_DICTIONARY = 8,
    ENCODING_SPLIT = 9,
};

/* One value, valid until the next is read. */
struct stored_value {
    struct cursor bytes;
    bool is_place; /* the bytes are a struct place, perhaps unaligned */
};

/* Starts zeroed but for its first three members, and serves all the pages of a column chunk. */
struct values {
    const struct node *leaf;
    struct body *body;
    /* If set, large values become places. Those that have none in the file are written here. */
    struct ipc_writer *copy;

    uint64_t encoding;
    bool is_started; /* a page of nulls may lack even the header of its encoding */
    struct cursor input;
    uint64_t taken;
    struct runs runs;
    struct packed_bits flags;
    struct deltas numbers, prefixes;
    struct buffer joined; /* the latest value, if it is not stored in one piece */
    uint64_t number;
    struct place place;

    struct buffer dictionary, entries; /* the values' bytes, and where each lies if sizes vary */
    uint64_t dictionary_count;
};

/* Call once the body is at the page's values. */
void values_start_page(struct values *values, uint64_t encoding);
int values_next(struct values *values, struct stored_value *value, struct error *error);

/* Reads a dictionary page. */
int values_load_dictionary(struct values *values, uint64_t count, struct error *error);
void values_cleanup(struct values *values);
