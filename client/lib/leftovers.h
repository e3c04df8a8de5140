/*
 * Rings of closed loaders that could not be freed yet: the engine has their device slots open, or
 * waiting for their last users might have broken a graph capture. Other loaders free them later.
 */
#pragma once

#include "client/lib/slots.h"

/* Any thread. For slots with no reference left. */
void leftovers_add(struct slots *slots);

/* Frees what it can of those on the same GPU as `live`. `stream` is the consumer's current one. */
void leftovers_sweep(const struct handoff *live, void *stream);
