/* Finds out whether labels or a mask that nobody asked for would give other targets. */
#pragma once

#include "source/tokens/corpus.h"

/*
 * Blocks. 1 if, in a sample of the stored documents, the corpus's parallel track has a 0 as a mask,
 * or is not the tokens as labels. Otherwise 0, or an error.
 */
int parallel_track_changes_targets(const struct corpus *corpus, bool is_mask, struct error *error);
