/* Finding and starting the programs that were installed with this library. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

#define PROGRAM_DESCRIPTORS 4

struct program_start {
    char *const *argv; /* the first is the program's path */
    char *const *environment;
    int fds[PROGRAM_DESCRIPTORS]; /* become descriptors 0 to 3; -1 for /dev/null */
};

/* Finds the program `name` that was installed with this library, or else one on the PATH. */
bool program_find(const char *name, char path[PATH_MAX]);

/* Starts a program with default signals. Returns its process id, or fails with -ENOEXEC. */
pid_t program_spawn(const struct program_start *start, struct error *error);

/*
 * Reaps a program that forks and exits at once. Returns its wait status, or 0 if the caller's own
 * handling of SIGCHLD took that.
 */
int program_reap(pid_t pid);
