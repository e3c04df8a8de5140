/* Stacks a mirror on the store of a pipeline whose data is on shared storage or in a bucket. */
#pragma once

#include "engine/pipeline.h"

/* These block. `patterns` are the absolute paths that the source was opened with. */

/* Adds the mirror if it can. Otherwise the loader reads the originals. */
void staging_enable(struct pipeline *pipeline, const struct strings *patterns);

/* Adds the mirror of `remote`, before the source is opened. */
int staging_enable_objects(struct pipeline *pipeline, struct store *remote,
                           const struct strings *patterns, struct error *error);

/* Copies every file now. */
int staging_warm(struct pipeline *pipeline, const struct source_request *request,
                 const struct strings *patterns, struct error *error);
