/* Stacks a mirror on the store of a pipeline whose data is on shared storage. */
#pragma once

#include "engine/pipeline.h"

/* Before any dataset opens. */
void staging_switch_off(void);

/* These block. `patterns` are the absolute paths that the source was opened with. */

/* A loader runs without a mirror if it can have none. */
void staging_enable(struct pipeline *pipeline, const struct source_request *request,
                    const struct strings *patterns);

/* Copies every file now, or says why not. */
int staging_warm(struct pipeline *pipeline, const struct source_request *request,
                 const struct strings *patterns, struct error *error);
