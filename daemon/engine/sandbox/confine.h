/* Drops a new engine to its tenant's rights, before it starts a thread or reads their data. */
#pragma once

#include "proto/channel.h"

/* Sets `*cache_dir` to the cache folder, or NULL. The string is static or borrowed from `setup`. */
int confine(const Wire__EngineSetup *setup, int root_fd, const char **cache_dir,
            struct error *error);
