/* Connections to admin.sock. A query waits a short while for the engine, and never longer. */
#pragma once

#include <sys/queue.h>

#include "supervisor/tenant.h"

struct admin {
    struct event_base *base;
    struct tenant *tenant;
    uint64_t started_ns;
    uint64_t last_serial;
    LIST_HEAD(, admin_connection) connections;
};

/* Takes `fd`. */
void admin_adopt(struct admin *admin, int fd);

/* Answers the query that `status` belongs to; for NULL, all that are waiting. */
void admin_engine_answered(struct admin *admin, const Wire__Status *status);

void admin_cleanup(struct admin *admin);
