/*
 * Writes an Arrow IPC file for feedd's own Arrow reader. The footer lists the batches, so other
 * bytes may lie between them.
 */
#pragma once

#include "cache/disk/decompress.h"
#include "source/parquet/schema.h"

#define IPC_CONTINUATION UINT32_MAX
#define IPC_EXTENSION_NAME "ARROW:extension:name"
#define IPC_EXTENSION_METADATA "ARROW:extension:metadata"

/* Slots from Message.fbs and Schema.fbs. */
enum {
    IPC_MESSAGE_VERSION,
    IPC_MESSAGE_KIND,
    IPC_MESSAGE_HEADER,
    IPC_MESSAGE_BODY_SIZE
};
enum {
    IPC_SCHEMA_FIELDS = 1,
    IPC_SCHEMA_METADATA
};
enum {
    IPC_FIELD_NAME = 0,
    IPC_FIELD_TYPE_ID = 2,
    IPC_FIELD_TYPE = 3,
    IPC_FIELD_CHILDREN = 5,
    IPC_FIELD_METADATA = 6,
};

/* One node's part of a record batch. */
struct ipc_array {
    uint64_t length, nulls;
    struct buffer validity, offsets, values;
};

/* Starts zeroed but for the sink and its context. */
struct ipc_writer {
    decompress_sink sink;
    void *context;
    uint64_t size;        /* so far */
    struct buffer blocks; /* where each batch lies, as the footer lists it */
};

int ipc_start(struct ipc_writer *writer, struct error *error);
int ipc_write(struct ipc_writer *writer, const void *bytes, size_t size, struct error *error);

/* `arrays` has one array for each node. */
int ipc_write_batch(struct ipc_writer *writer, const struct parquet_schema *schema,
                    const struct ipc_array *arrays, uint64_t rows, struct error *error);
int ipc_finish(struct ipc_writer *writer, const struct parquet_schema *schema, struct error *error);
void ipc_writer_cleanup(struct ipc_writer *writer);
