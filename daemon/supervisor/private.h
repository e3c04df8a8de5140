/* A daemon that a client started: it keeps nothing of that client, and leaves nothing behind. */
#pragma once

#include "supervisor/runtime_dir.h"

/* Returns in a new process, in a session of its own. The calling process exits. */
int private_detach(struct error *error);

/* Moves standard error to a log file. The client, who reads the old one, takes that as "ready". */
int private_announce_ready(const struct runtime_dir *directory, struct error *error);

/* Removes the directory, unless something was logged. */
void private_remove_directory(const struct runtime_dir *directory);
