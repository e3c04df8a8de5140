/* A part of a dataset that depends on the data alone. */
#pragma once

#include "source/source.h"

/* Zeroed, it is the whole. */
struct split {
    enum { /* saved states hold a hash of these numbers */
        SPLIT_NONE,
        SPLIT_BY_POSITION, /* a fraction of exact size, whose bounds move when data is added */
        SPLIT_RANGE,
        SPLIT_STABLE, /* a fraction that each sample is in or not, whatever else there is */
    } kind;
    double fraction[2];
    uint64_t range[2]; /* may end in UINT64_MAX, for the end */
};

struct slice {
    uint64_t start, end;
};

/* `options` may be NULL. */
int split_parse(json_t *options, uint32_t order_version, struct split *split, struct error *error);

/* Which of `count` things it has, unless it is stable. Errors call them `things`. */
int split_select(const struct split *split, uint64_t count, const char *things,
                 struct slice *selected, struct error *error);

/* A point in [0, 1) for each number. Those of any run of numbers are spread evenly. */
double split_point(uint64_t number);

/* For a stable split that has none of `count` things. */
int split_fail_empty(uint64_t count, const char *things, struct error *error);

/* Puts the split in the source's fingerprint, and in the keys of its caches. */
void split_record(const struct split *split, struct source *source);

/* As source_open(), for options that have a "split" of samples. */
int split_open(struct source_request request, const struct strings *patterns,
               struct source **opened, struct error *error);
