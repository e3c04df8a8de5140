/*
 * Connections from their accept to their first frame, which brings the caller's root directory.
 * That frame is only peeked at, so whoever gets the connection reads it as if we had not.
 */
#pragma once

#include <sys/queue.h>

#include "base/peer.h"
#include "supervisor/access.h"

struct caller {
    int fd;
    int root_fd; /* -1 only on admin.sock */
    struct identity identity;
    bool is_admin, wants_trial;
};

struct pending_connections {
    struct event_base *base;
    const struct access *access;
    /* Duplicates whatever it keeps of `caller`. An error is sent to the caller. */
    int (*admit)(struct pending_connections *pending_connections, const struct caller *caller,
                 struct error *error);
    LIST_HEAD(, arrival) arrivals;
};

/* Takes ownership of `fd`, a newly accepted connection. */
void pending_connections_enter(struct pending_connections *pending_connections, int fd,
                               bool is_admin);
void pending_connections_cleanup(struct pending_connections *pending_connections);
