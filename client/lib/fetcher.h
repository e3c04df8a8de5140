/*
 * Starts feedd-fetch, which reads object stores for the engine with this process's identity,
 * environment and network. Each connection to an engine has its own, which ends with it.
 */
#pragma once

#include <limits.h>

#include "common/error.h"
#include "common/list.h"
#include "feedd/feedd.h"

struct fetcher {
    struct strings arguments;   /* after the program's path */
    struct strings secret_urls; /* as the user wrote them */
    int output;                 /* the last fetcher's standard error, or -1 */
};

#define FETCHER_INIT {.output = -1}

/*
 * Keeps what each start needs. Appends the sources to `paths` without their secrets, which is how
 * the engine gets them.
 */
int fetcher_prepare(struct fetcher *fetcher, const struct feedd_options *options,
                    struct strings *paths, struct error *error);
void fetcher_cleanup(struct fetcher *fetcher);

/* Fails with -ENOEXEC if the program is not installed. */
int fetcher_find(char program[PATH_MAX], struct error *error);

/* Starts a fetcher that serves `*socket`, and closes that. Fails with -ENOEXEC if it cannot run. */
int fetcher_start(struct fetcher *fetcher, int *socket, struct error *error);

/* Adds to `error` whatever the last fetcher printed, and returns the error's code. */
int fetcher_append_output(const struct fetcher *fetcher, struct error *error);
