/*
 * Shows the Python package the batches to come, so that its workers can run Python steps on them
 * while the loader's position stays at the last batch delivered. Not exported.
 */
#pragma once

#include "feedd/feedd.h"

/*
 * Waits as feedd_loader_next() does, but takes nothing. Returns 1 once the next batch is ready,
 * even a damaged one, and 0 at the end of the pass.
 */
int loader_await_next(struct feedd_loader *loader, int wait_ms);

/*
 * Gives a view of the first coming batch of this epoch, at `position` or later, that did not fail.
 * Returns 1, 0 if that batch is not ready, or a negative errno. The caller releases the view, and
 * may read it only until the next call that moves the loader. For loaders without a GPU.
 */
int loader_look_ahead(struct feedd_loader *loader, uint64_t position, struct feedd_batch **view);
