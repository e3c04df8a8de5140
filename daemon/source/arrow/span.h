/* Reads consecutive items of one array of a record batch. Calls fail as a format's get() does. */
#pragma once

#include "source/arrow/buffers.h"

struct batch {
    const struct arrow_schema *schema;
    const struct index *index;
    uint64_t number; /* in the index */
    struct index_record record;
    struct buffer_reader reader;
    struct store *store; /* of the files that cells name */
};

struct span {
    const struct batch *batch;
    const struct arrow_field *field;
    struct batch_array array;
    uint64_t first, count;
};

static inline struct span span_of(const struct batch *batch, size_t field, uint64_t first,
                                  uint64_t count)
{
    return (struct span){batch, &batch->schema->fields[field], batch_array(batch->record, field),
                         first, count};
}

/* Fails unless the items exist. */
int span_has_null(const struct span *span, bool *has_null, struct error *error);

/* Fails unless the items exist and none is null. */
int span_check_present(const struct span *span, const char *if_null, struct error *error);

/* Finds where the lists' contents start, and their length, which must be the same for all. */
int span_find_contents(const struct span *span, uint64_t *first, uint64_t *each,
                       struct error *error);

/* Finds where the contents of lists or strings start, and their length together. */
int span_find_all_contents(const struct span *span, uint64_t *first, uint64_t *total,
                           struct error *error);

int span_read_numbers(const struct span *span, enum dtype dtype, struct value *value,
                      struct error *error);

/* One integer that cannot be negative. `what` names it in errors. */
int span_read_unsigned(const struct span *span, enum dtype dtype, const char *what, uint64_t *out,
                       struct error *error);

/* One item of text or bytes, in any layout. A null fails as source_fail_null() does. */
int span_read_bytes(const struct span *span, struct value *value, struct error *error);

/* Has all the items of text or bytes read, in as few reads as their layout allows. */
int span_preload_bytes(const struct span *span, struct error *error);

int span_fail_offsets(struct error *error);
