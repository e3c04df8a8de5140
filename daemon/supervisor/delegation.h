/*
 * A cgroup that the service manager has left to the daemon. Each user's engines go in one child
 * of it. Siblings of equal weight share the CPUs evenly, however many threads each has.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

/* Starts zeroed, and does nothing before delegation_take(). */
struct delegation {
    char *directory;
};

/* Moves this process to a child cgroup, since one that delegates controllers must be empty. */
int delegation_take(struct delegation *delegation, struct error *error);
void delegation_cleanup(struct delegation *delegation);

/* Makes or updates a user's cgroup. `*directory`, if asked for, is the caller's to free. */
int delegation_provide(const struct delegation *delegation, uid_t uid, uint64_t memory_limit,
                       char **directory, struct error *error);

/* Removes a user's cgroup, if no process is in it. */
void delegation_prune(const struct delegation *delegation, uid_t uid);
