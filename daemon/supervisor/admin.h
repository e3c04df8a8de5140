/* Connections to admin.sock. A query waits a short while for the engines, and never longer. */
#pragma once

#include "supervisor/status_query.h"

struct admin {
    struct tenants *tenants;
    int (*reload)(struct admin *admin, struct error *error);
    uint64_t started_ns;
    LIST_HEAD(, admin_connection) connections;
};

/* Takes over an admin connection, by duplicating the caller's descriptor. */
int admin_adopt(struct admin *admin, const struct caller *caller, struct error *error);

/* Fills in `status`, except its serial. It borrows from `status_query`. */
void admin_describe(const struct admin *admin, struct status_query *status_query,
                    Wire__Status *status);

/* As `answered` in struct tenancy. */
void admin_engine_answered(struct admin *admin, const struct tenant *tenant,
                           const Wire__Status *status);

void admin_cleanup(struct admin *admin);
