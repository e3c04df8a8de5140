/* A daemon that feedctl starts for itself in a scratch folder, and that no trainer can find. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "common/cpuset.h"
#include "common/error.h"

struct own_daemon {
    char directory[PATH_MAX / 2];
    pid_t pid; /* 0 while it is stopped */
};

/* Creates the scratch folder and points this process's loaders at it. Zero `daemon` first. */
int own_daemon_prepare(struct own_daemon *daemon, const char *name, struct error *error);

/*
 * Starts or restarts the daemon. `settings` holds lines for the [daemon] section. With NULL `cpus`
 * the daemon inherits this process's affinity.
 */
int own_daemon_start(struct own_daemon *daemon, const char *settings, const struct cpuset *cpus,
                     struct error *error);

int own_daemon_kill_engine(const struct own_daemon *daemon, struct error *error);

/* Stops the daemon and deletes the scratch folder. */
void own_daemon_cleanup(struct own_daemon *daemon);
