/* Removes the cache folders of containers and jobs that seem to have ended. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Begins the names of folders that belong to a foreign root. */
#define FOREIGN_PREFIX "foreign-"

/* Keeps the folder `name` in `parent_fd` from sweeps until this process ends. -1 sets errno. */
int cache_sweep_spare(int parent_fd, const char *name);

/*
 * Starts removing the foreign folders that no engine uses: all of `newcomer`'s (or -1), and others'
 * that are a day old. Call with the daemon's privileges, and before any thread starts.
 */
void cache_sweep(int parent_fd, uid_t newcomer);
