/* A split: a subset of a dataset that depends only on the data, and not on any seed. */
#pragma once

#include "source/source.h"

/* A zeroed split is the whole dataset. */
struct split {
    enum { /* saved states hold a hash of these numbers */
        SPLIT_NONE,
        SPLIT_BY_POSITION, /* a fraction of exact size, whose bounds move when data is added */
        SPLIT_RANGE,
        SPLIT_STABLE, /* a fraction whose members stay the same when data is added */
    } kind;
    double fraction[2];
    uint64_t range[2]; /* may end in UINT64_MAX, for the end */
};

struct slice {
    uint64_t start, end;
};

/* `options` may be NULL. */
int split_parse(json_t *options, uint32_t order_version, struct split *split, struct error *error);

/* The range of `count` items that a split other than SPLIT_STABLE selects. Errors say `things`. */
int split_select(const struct split *split, uint64_t count, const char *things,
                 struct slice *selected, struct error *error);

/* Maps a number to [0, 1), so that any run of consecutive numbers is spread evenly. */
double split_point(uint64_t number);

/* Sets the error for a stable split that selects none of `count` items. */
int split_fail_empty(uint64_t count, const char *things, struct error *error);

/* Puts the split in the source's fingerprint, and in the keys of its caches. */
void split_record(const struct split *split, struct source *source);
