/* Does jobs, each in the store that its URL names. */
#pragma once

#include <event2/event.h>

#include "common/list.h"
#include "fetcher/job.h"

struct fetch_options {
    uint64_t patience_ns;
    struct strings credentials_command;
};

/* Once in a process. Borrows the options for good. NULL on failure. */
struct event_base *fetch_init(const struct fetch_options *options, struct error *error);

/* Calls the job's `done` in the end, perhaps before it returns. */
void fetch_start(struct job *job);
