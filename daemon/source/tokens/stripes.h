/*
 * A stable split of a corpus. The corpus is divided into cycles that grow with their distance from
 * its start, and the split takes its fraction of each: a stripe. Appending data moves no stripe,
 * and a trillion tokens have only some hundreds, so no index is needed.
 */
#pragma once

#include "source/tokens/documents.h"

/*
 * Blocks. Replaces `*corpus`, which is the selection's, with one that owns it and joins the
 * stripes. The selection becomes all of that.
 */
int stripes_select(struct selection *selection, const struct split *split, struct corpus **corpus,
                   struct error *error);
