/* The loader's insides, for the files that implement its calls. */
#pragma once

#include "client/lib/prefetch.h"
#include "common/list.h"

/* The caller's position, and everything else that taking a batch changes. */
struct cursor {
    struct place place; /* of the next batch */
    bool in_pass;       /* the pass has delivered a batch, so its epoch is fixed */

    bool has_next_epoch;     /* set_epoch was called during a pass */
    bool next_epoch_is_news; /* next_epoch differs, and no batch was taken since */
    uint64_t next_epoch;

    bool has_loaded; /* a state was loaded, and no pass has begun since */
    struct place loaded;

    bool has_failed; /* the last batch failed, at failed_position */
    uint64_t failed_position;

    uint64_t skipped_in_pass;
    uint64_t batches, samples, skipped;
};

/* What an engine said of the dataset, before a state of another order version reopened it. */
struct description {
    Wire__Message *opened;
    struct strings classes;
    struct description *next;
};

struct feedd_loader {
    struct link link;
    struct recovery recovery;
    struct plan plan;
    struct prefetch prefetch;
    struct cursor cursor;

    struct cursor before_last;      /* for unget */
    const struct feedd_batch *last; /* only compared; NULL if unget is not possible */

    struct strings classes;
    struct description *replaced; /* kept until close, since callers hold their strings */
    uint64_t seed;
    double repeats;
    enum feedd_order order;
    uint32_t max_errors;
};

static inline const Wire__Dataset *dataset_of(const struct feedd_loader *loader)
{
    return loader->link.opened->opened->dataset;
}

/* Fills the empty `classes` from the dataset. */
int loader_copy_classes(struct feedd_loader *loader, struct error *error);

/* In a forked child, sets the last error and returns -ECHILD. Otherwise returns 0. */
int loader_check_process(const struct feedd_loader *loader);

/* Ends any pass, and prepares one that starts at `place`. */
void loader_move(struct feedd_loader *loader, struct place place);
