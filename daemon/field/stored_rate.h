/* The sample rate of audio that is stored as an array, which has no header to state it. */
#pragma once

#include "source/source.h"

#define MAX_RATE_COLUMNS 8

/* Where an Audio field finds that rate. Starts zeroed, and borrows the source's names. */
struct stored_rate {
    uint32_t given; /* by the user; 0 for none */
    const char *columns[MAX_RATE_COLUMNS];
    unsigned column_count;
    bool column_was_given;       /* so it overrules a rate that the value has itself */
    bool is_metadata;            /* the columns are JSON metadata, which need not hold a rate */
    const char *doubtful_column; /* holds a rate, but perhaps that of other audio */
};

/*
 * Chooses the columns for the audio in `audio_columns`. `option` is the field's stored_rate: NULL,
 * a rate or a column's name. Fails with -EINVAL.
 */
int stored_rate_init(struct stored_rate *rate, const json_t *option, const struct source *source,
                     const struct strings *audio_columns, struct error *error);

/* Sets the sample_rate of `audio` if it is an array. Fails as a format's get() does. */
int stored_rate_fetch(const struct stored_rate *rate, const struct source *source, uint64_t id,
                      struct fetch *fetch, struct value *audio, struct error *error);

/* The rate of a fetched array. Leaves `hertz` alone if nothing states one. */
int stored_rate_of(const struct stored_rate *rate, const struct value *audio, uint32_t *hertz,
                   struct error *error);
