/*
 * Follows a stream's order ahead of its requests, and has the store fetch what those samples will
 * need. The trainer asks for only a few batches at a time, which is too few to hide a network.
 */
#pragma once

#include "engine/pipeline.h"
#include "proto/ring.h"

struct fetch_ahead;

/*
 * Starts a thread, which calls `finished` once it no longer uses the pipeline. NULL if it cannot,
 * which only costs speed.
 */
struct fetch_ahead *fetch_ahead_start(const struct pipeline *pipeline,
                                      void (*finished)(void *context), void *context);

/* The rest accept NULL, and never wait. */

void fetch_ahead_note(struct fetch_ahead *ahead, const struct ring_request *request);
void fetch_ahead_stop(struct fetch_ahead *ahead);

/* Call after `finished`. */
void fetch_ahead_free(struct fetch_ahead *ahead);
