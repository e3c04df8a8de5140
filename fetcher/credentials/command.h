/* Runs a program and collects what it prints, while the event loop goes on. */
#pragma once

#include <event2/event.h>
#include <stddef.h>

#include "common/error.h"

struct command_result {
    int status;         /* the exit status; -1 if it was killed or took too long */
    const char *output; /* ends with a NUL */
    const char *cause;  /* the last line of its standard error, or else how it ended */
};

typedef void command_done(void *context, const struct command_result *result);

/* Unless this fails, `done` is called later. */
int command_run(struct event_base *base, char *const words[], command_done *done, void *context,
                struct error *error);
