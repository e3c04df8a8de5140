/* Builds a pipeline from a client's request, and frees it. */
#pragma once

#include "engine/pipeline.h"

/*
 * Takes ownership of `root_fd`, even on failure. `fetcher` may be NULL. Blocks on storage, and
 * fails with -ENOLINK if the dataset needs a new fetcher.
 */
int pipeline_open(const Wire__Open *request, int root_fd, struct fetcher *fetcher,
                  const struct pipeline_settings *settings, struct source_progress *progress,
                  struct pipeline **opened, struct error *error);
void pipeline_free(struct pipeline *pipeline);
DEFINE_AUTO(pipeline)
