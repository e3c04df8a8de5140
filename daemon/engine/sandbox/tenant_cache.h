/*
 * A tenant's own folder in the cache. Only the daemon may enter its parent, and the engine reaches
 * it as its working directory. So no path leads to it, even for the same uid.
 */
#pragma once

#include "proto/channel.h"

/* Call with the daemon's privileges. Gives a descriptor or a negative errno. */
int tenant_cache_prepare(const Wire__EngineSetup *setup, int root_fd, struct error *error);

/* Call with the tenant's privileges. Gives the path to use from now on, or NULL. */
const char *tenant_cache_enter(int folder_fd, struct error *error);
