/* Spreads the blocking work of opening a dataset over threads. */
#pragma once

#include <stddef.h>

#include "common/error.h"

typedef int (*parallel_task)(void *context, size_t number, struct error *error);

/*
 * Runs `task` for each number below `count`, and starts no later task once one has failed. Returns
 * 0, or the failure with the lowest number, so that the error does not depend on timing.
 */
int parallel_for(size_t count, parallel_task task, void *context, struct error *error);
