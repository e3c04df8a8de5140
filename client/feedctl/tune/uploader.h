/* Copies host batches to a GPU as a trainer would, since that is where pinned memory pays. */
#pragma once

#include "common/error.h"
#include "feedd/feedd.h"

struct uploader;

int uploader_new(int ordinal, struct uploader **made, struct error *error);
void uploader_free(struct uploader *uploader);

/* Returns when the batch's dense fields have been read. */
int uploader_copy(struct uploader *uploader, const struct feedd_loader *loader,
                  const struct feedd_batch *batch, struct error *error);

/* An idle CUDA stream, to release batches on. */
void *uploader_stream(const struct uploader *uploader);
