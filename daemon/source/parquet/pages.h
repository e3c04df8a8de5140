/* Goes through the pages of a column chunk, and gives each value's levels. Calls block. */
#pragma once

#include "source/parquet/footer.h"
#include "source/parquet/values.h"

/* Starts zeroed, and is never moved. */
struct pages {
    struct column_chunk chunk; /* what follows the current page */
    struct body body;
    struct values values;
    uint32_t checksum;
    uint64_t left; /* in the current page */
    struct buffer level_bytes[2];
    struct runs repetitions, definitions;

    /* Set by pages_advance(). If `definition` is the leaf's `defined`, take one of `values`. */
    bool has_ended;
    uint64_t repetition, definition;
};

/* `copy` is as in struct values. Moves to the first value. */
int pages_open(struct pages *pages, struct file_reader *reader, const struct node *leaf,
               struct column_chunk chunk, struct ipc_writer *copy, struct error *error);
int pages_advance(struct pages *pages, struct error *error);
void pages_cleanup(struct pages *pages);
