/*
 * Finds a corpus's documents, stored or marked by a token, and makes splits that keep them whole.
 */
#pragma once

#include "source/derived/split.h"
#include "source/tokens/bounds.h"
#include "source/tokens/corpus.h"

/* The part of a corpus that is in use. */
struct selection {
    struct indexing indexing; /* while opening */
    const struct corpus *corpus;
    struct mark mark;
    struct slice tokens;
    struct slice stored; /* the selected documents, if the corpus stores any */
    /* If the tokens are runs that no window may cross: the start of each, and then the end. */
    const uint64_t *run_starts;
    size_t run_count;
};

/* These block. */

/* Moves `*cut` forward to the next start of a marked document, or to the end. */
int selection_align_cut(const struct selection *selection, uint64_t *cut, struct error *error);

/* Sets `tokens` and `stored` for any split except SPLIT_STABLE. */
int selection_split(struct selection *selection, const struct split *split, struct error *error);

/* Indexes the marked documents if there is a mark, and otherwise the stored ones. */
int selection_index(const struct selection *selection, struct bounds **documents,
                    struct error *error);

/* Fails if the data seems to lack the token that should mark its documents. */
int selection_check_mark(const struct selection *selection, struct error *error);

/* A hash that differs for selections of one corpus with different documents. */
uint64_t selection_hash(const struct selection *selection);
