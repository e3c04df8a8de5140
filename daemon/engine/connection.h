/* What every kind of session has: the client's socket, and a limit on the client's silence. */
#pragma once

#include "base/peer.h"
#include "common/cpuset.h"

struct connection {
    uint64_t id;
    struct event_base *base;
    struct peer *client, *supervisor;
    pid_t pid;          /* 0 if the client is outside our PID namespace */
    struct cpuset cpus; /* on which the client may run */
    double client_timeout, alert_window;

    /* Frees the connection's session. Unless `error` is NULL, first sends it to the client. */
    void (*end)(struct connection *connection, const struct error *error);

    struct event *deadline;
    const char *awaited;
};

/* Ends the connection unless connection_stop_waiting() is called in time. */
int connection_await(struct connection *connection, const char *awaited, double extra_seconds,
                     struct error *error);
void connection_stop_waiting(struct connection *connection);

/*
 * Sends to the client or the supervisor, and fails only for lack of memory. Any other failure means
 * that the peer has gone, which the event loop reports.
 */
int connection_send(struct peer *peer, const Wire__Message *message, int passed_fd,
                    struct error *error);
