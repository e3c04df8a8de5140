/* Where the user's own daemons live, and how one is started. */
#pragma once

#include <limits.h>

#include "common/error.h"

struct private_daemon {
    char program[PATH_MAX];
    char parent[PATH_MAX]; /* holds the directories of all this user's daemons */
    char directory[PATH_MAX + 32];
};

/* Finds the daemon for this user, batch job, mount namespace and build. It may not be running. */
int private_daemon_locate(struct private_daemon *daemon, struct error *error);

/*
 * Starts the daemon. Returns a pipe with its standard error, which reaches EOF once the daemon is
 * ready or has exited, or a negative errno.
 */
int private_daemon_spawn(const struct private_daemon *daemon, struct error *error);

/* The id that a batch scheduler gave this job, or "". */
const char *batch_job_id(void);
