/* Gathers the values of one sample's fields, in as many reads as its source needs. */
#pragma once

#include "engine/pipeline.h"
#include "field/seek_hint.h"

/* Starts zeroed. */
struct sample {
    uint64_t id;
    uint64_t omitted_fields; /* a bit for each field that is neither gathered nor filled */
    struct value *values;    /* one for each field; its `bytes` is set once it is there */
    struct seek_hint *hints; /* NULL, or one for each field */
    unsigned reads;
    struct fetch fetch;
    struct range range; /* to be read next */
    char path[PATH_MAX];
};

/* A read of `range` that is checked against the loader's view of the file. Fills in `path`. */
struct read_request read_request_for(const struct pipeline *pipeline, const struct range *range,
                                     char path[PATH_MAX], struct error *error);

/*
 * Optional, before gathering: looks up the seek tables, which shorten the reads for `key`'s crops.
 * Returns false only if that would block and `may_block` is off.
 */
bool sample_look_up(struct sample *sample, const struct pipeline *pipeline, struct draw_key key,
                    bool may_block);

/* Leaves in `sample->fetch.wanted` the ranges that the sample's first reads would be for. */
void sample_find_ranges(struct sample *sample, const struct pipeline *pipeline);

/*
 * Gets the values of fields [first, end). Returns 0 once all are there, -EAGAIN if `read` must
 * first be served into sample_read_buffer(), or another negative errno.
 */
int sample_gather(struct sample *sample, const struct pipeline *pipeline, unsigned first,
                  unsigned end, struct read_request *read, struct error *error);

/* NULL if memory is short. */
uint8_t *sample_read_buffer(struct sample *sample);

/*
 * Call after a failed read. A long listing comes from the cache unchecked, so a file in it may have
 * been replaced since. If so, clears the error and returns true: gather again to read it.
 */
bool sample_accept_new_size(struct sample *sample, const struct read_request *read);

/* Writes the values into a row of a slot. Fails with -ESTALE if a seek table proves wrong. */
int sample_fill(const struct sample *sample, const struct pipeline *pipeline,
                struct field_worker *worker, struct draw_key key, uint8_t *slot,
                struct ragged_pool *pool, uint32_t row, struct error *error);

/* Call after -ESTALE. Drops the seek tables; if there were any, returns true: gather again. */
bool sample_drop_tables(struct sample *sample, const struct pipeline *pipeline);

/* Frees the bytes and the values. The sample can then be given another id. */
void sample_reset(struct sample *sample, const struct pipeline *pipeline);

/* Prefixes the error with the sample's label, and writes the file to blame to `path`. */
void sample_blame(const struct sample *sample, const struct pipeline *pipeline, char path[PATH_MAX],
                  struct error *error);
