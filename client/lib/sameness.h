/* Whether another engine will give the batches that the first would have given. */
#pragma once

#include "proto/channel.h"

/* Fails with -EIO if the data has changed, and with -EPROTO if the daemon has. */
int check_sameness(const Wire__Opened *first, const Wire__Opened *again, struct error *error);
