/* Gathers the values of one sample's fields, in as many reads as its source needs. */
#pragma once

#include "engine/pipeline.h"

/* Starts zeroed. */
struct sample {
    uint64_t id;
    struct value *values; /* one for each field; its `bytes` is set once it is there */
    unsigned reads;
    struct fetch fetch;
    struct range range; /* to be read next */
    char path[PATH_MAX];
};

/*
 * Gets what values it can of the fields from `first` up to `end`. 0 if they are all there; -EAGAIN
 * if `read` must be served first, into sample_read_buffer().
 */
int sample_gather(struct sample *sample, const struct pipeline *pipeline, unsigned first,
                  unsigned end, struct read_request *read, struct error *error);

/* NULL if memory is short. */
uint8_t *sample_read_buffer(struct sample *sample);

/* Frees the bytes and the values. The sample can then be given another id. */
void sample_reset(struct sample *sample, const struct pipeline *pipeline);

/* Puts what is known of the sample before the error's text, but for its path, which it gives. */
void sample_blame(const struct sample *sample, const struct pipeline *pipeline, char path[PATH_MAX],
                  struct error *error);
