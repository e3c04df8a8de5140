/* The Open message of a loader. It is built once, so that every reconnect sends the same. */
#pragma once

#include "client/lib/gpu/gpu.h"
#include "feedd/feedd.h"

/* `gpu` may be NULL. */
int request_new(const struct feedd_options *options, struct gpu_identity *gpu, Wire__Open **created,
                struct error *error);
