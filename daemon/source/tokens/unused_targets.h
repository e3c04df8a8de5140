/* Detects whether labels or a mask that the user did not select would change the targets. */
#pragma once

#include "source/tokens/corpus.h"

/*
 * Blocks. Checks a sample of the stored documents. Returns 1 if the parallel track is a mask with a
 * 0, or is labels that differ from the tokens. Otherwise returns 0 or a negative errno.
 */
int parallel_track_changes_targets(const struct corpus *corpus, bool is_mask, struct error *error);
