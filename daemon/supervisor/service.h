/*
 * Running under systemd: its sockets, its notices and its watchdog. Without a service manager all
 * of this does nothing. libsystemd is loaded only under one, so that no build needs or carries it.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "common/error.h"

struct service {
    bool is_ready;
    struct event *watchdog;
};

/*
 * Returns 1 if the manager passed both sockets of `directory_fd`, 0 if it passed none, or a
 * negative errno. Never unlink them: the manager queues clients on them across a restart.
 */
int service_take_sockets(int directory_fd, int *client_socket, int *admin_socket,
                         struct error *error);

/* Call it once clients can be served. `base` feeds the watchdog, so a stuck loop is restarted. */
int service_ready(struct service *service, struct event_base *base, struct error *error);

/* Around a reload, whether or not it succeeds. */
void service_reloading(const struct service *service);
void service_reloaded(const struct service *service);

/* Call it first when stopping, before anything that waits, and before `base` is freed. */
void service_stopping(struct service *service);
