/* feedctl's verbs. Each prints what the daemon's status means, and returns the exit status. */
#pragma once

#include <jansson.h>

#include "proto/channel.h"

int show_status(const Wire__Status *status, bool as_json);
int show_health(const Wire__Status *status, bool as_json);
int show_topo(const Wire__Status *status, bool as_json);

/* For when there is no status to be had. */
int show_no_health(const struct error *error, bool as_json);
int show_topo_without_daemon(const struct error *error, bool as_json);

/* Takes `json`, which may be NULL for a lack of memory. Returns the exit status. */
int print_json(json_t *json);

/* Prints "feedctl: <what><detail>" on standard error, and returns `exit_status`. */
int complain(const char *what, const char *detail, int exit_status);

/* Asks the daemon in `directory`, or the usual one for NULL. The reply's body is Status. */
int query_status(const char *directory, Wire__Message **reply, struct error *error);

/* Needs no daemon: it starts one of its own. */
int check_gpu(int device, bool as_json);
