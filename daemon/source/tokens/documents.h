/* A corpus's documents, as it stores them or as a token marks them; and splits that keep them
 * whole. */
#pragma once

#include "source/split.h"
#include "source/tokens/bounds.h"
#include "source/tokens/corpus.h"

/* The part of a corpus that is in use. */
struct selection {
    struct indexing indexing; /* while opening */
    const struct corpus *corpus;
    struct mark mark;
    struct slice tokens;
    struct slice stored; /* documents, if it stores them */
    /* If the tokens are runs that no window may cross: the start of each, and then the end. */
    const uint64_t *run_starts;
    size_t run_count;
};

/* These block. */

/* Moves a cut on to where a marked document starts, or to the end. */
int selection_align_cut(const struct selection *selection, uint64_t *cut, struct error *error);

/* Sets the slices, for any split but a stable one. */
int selection_split(struct selection *selection, const struct split *split, struct error *error);

/* The marked documents if there is a mark, and otherwise the stored ones. */
int selection_index(const struct selection *selection, struct bounds **documents,
                    struct error *error);

/* Fails if the data seems to lack the token that should mark its documents. */
int selection_check_mark(const struct selection *selection, struct error *error);

/* Differs for selections of one corpus that have other documents. */
uint64_t selection_hash(const struct selection *selection);
