/* The store for mounted file systems, as a client sees them beneath its root folder. */
#pragma once

#include "store/store.h"

/* Takes `root_fd`, even on failure. Returns NULL if memory is short. */
struct store *posix_store_new(int root_fd);

/* The same for a descriptor that stays the caller's, and outlives the store. */
struct store *posix_store_borrowing(int root_fd);
