/* A private daemon: one that a client started. It detaches, and cleans up when it exits. */
#pragma once

#include "supervisor/runtime_dir.h"

/* Returns in a new process, in a session of its own. The calling process exits. */
int private_detach(struct error *error);

/* Moves standard error to a log file. The client sees EOF on its pipe, which means "ready". */
int private_announce_ready(const struct runtime_dir *directory, struct error *error);

/* Removes the directory, unless something was logged. */
void private_remove_directory(const struct runtime_dir *directory);
