/* The verbs for a shell. Each prints its result to standard output. */
#pragma once

#include <event2/event.h>

#include "common/error.h"
#include "common/list.h"

int command_stat(struct event_base *base, const struct strings *urls, struct error *error);
int command_list(struct event_base *base, const char *url, struct error *error);
int command_cat(struct event_base *base, const char *url, struct error *error);
