/*
 * A stable split of a corpus. The corpus is divided into cycles that grow with their distance from
 * its start, and the split takes its fraction of each cycle: a *stripe*. Appending data moves no
 * stripe, and a trillion tokens have only a few hundred stripes, so no index is needed.
 */
#pragma once

#include "source/tokens/documents.h"

/*
 * Blocks. Replaces `*corpus`, the selection's corpus, with a new corpus that owns the old one and
 * joins its stripes. The selection then covers the whole new corpus.
 */
int stripes_select(struct selection *selection, const struct split *split, struct corpus **corpus,
                   struct error *error);
