/* Stacks a mirror on the store of a pipeline whose data is on shared storage. */
#pragma once

#include "engine/pipeline.h"

/* These block. `patterns` are the absolute paths that the source was opened with. */

/* Adds the mirror if it can. Otherwise the loader reads the originals. */
void staging_enable(struct pipeline *pipeline, const struct source_request *request,
                    const struct strings *patterns);

/* Copies every file now. */
int staging_warm(struct pipeline *pipeline, const struct source_request *request,
                 const struct strings *patterns, struct error *error);
