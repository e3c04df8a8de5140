/* Where things go in a ring, and the message that tells the client. */
#pragma once

#include "base/peer.h"
#include "engine/pipeline.h"

#define TENSOR_ALIGNMENT 256 /* what DLPack asks for */

int layout_check_request(const Wire__Open *request, struct error *error);

/* Sets the pipeline's layout and its fields' offsets, once their shapes are known. */
int layout_slots(struct pipeline *pipeline, const Wire__Open *request, struct error *error);

uint64_t layout_ring_size(const struct slot_layout *layout);

/* Sends Opened. `warnings` must be printable. */
int layout_send(const struct pipeline *pipeline, Wire__RingPlacement *placement,
                const struct strings *warnings, struct peer *peer);
