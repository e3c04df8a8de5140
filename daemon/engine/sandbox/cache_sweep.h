/* Removes the cache folders of containers and jobs that seem to have ended. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Begins the names of folders that belong to a foreign root. */
#define FOREIGN_PREFIX "foreign-"

/* Protects the folder `name` from sweeps until this process ends. Returns 0, or -1 with errno. */
int cache_sweep_spare(int parent_fd, const char *name);

/*
 * Starts removing the foreign folders that no engine uses: all those of uid `newcomer` (-1 for
 * none), and others once a day old. Call with the daemon's privileges, before any thread starts.
 */
void cache_sweep(int parent_fd, uid_t newcomer);
