/* A daemon gets our root directory and writes our batches, so it must be ours or root's. */
#pragma once

#include "common/error.h"

/* Checks the peer of `fd`, a socket in `directory`. Returns 0 or -EACCES. */
int trust_daemon(int fd, const char *directory, struct error *error);
