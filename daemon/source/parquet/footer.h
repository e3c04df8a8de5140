/* The metadata at the end of a Parquet file. Calls block, and errors do not name the file. */
#pragma once

#include "source/parquet/schema.h"
#include "store/file.h"

#define PARQUET_MAGIC "PAR1"
#define PARQUET_ENCRYPTED_MAGIC "PARE"
#define PARQUET_MAGIC_SIZE 4

/* Starts zeroed. */
struct parquet_file {
    struct file_reader reader;
    uint8_t *footer;
    struct parquet_schema schema;
    struct thrift_list groups; /* those not yet read */
    uint64_t rows;
};

int parquet_file_open(const struct source_file *source, struct parquet_file *file,
                      struct error *error);
void parquet_file_cleanup(struct parquet_file *file);

struct row_group {
    uint64_t rows;
    struct thrift_list chunks; /* one for each leaf of the schema; those not yet read */
};

int parquet_next_group(struct parquet_file *file, struct row_group *group, struct error *error);

/* The pages of one leaf in one row group. */
struct column_chunk {
    uint64_t offset, values, codec;
    const char *refusal; /* why it cannot be read, or NULL */
};

struct column_chunk parquet_next_chunk(struct row_group *group);
