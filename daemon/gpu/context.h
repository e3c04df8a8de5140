/*
 * Counts the users of each GPU's CUDA context, which takes hundreds of MiB and is freed when
 * unused.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"

#define MAX_GPUS 64

/* Makes the GPU this thread's current device, and adds a user. Fails as runtime_check() does. */
int context_enter(int ordinal, struct error *error);

/*
 * Removes a user of the GPU, which must be this thread's current device. Returns true if that
 * destroyed the context, and with it all memory opened or pinned there.
 */
bool context_leave(int ordinal);
