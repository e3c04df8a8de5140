/* All engines: which one gets a client, and how the earlier ones ended. */
#pragma once

#include "supervisor/node_alerts.h"
#include "supervisor/pending_connections.h"
#include "supervisor/tenant.h"

#define REMEMBERED_FAILURES 256

struct failure {
    uid_t uid;
    struct root_id root;
    uint64_t time_ns;
    char text[192];
};

struct tenants {
    struct tenancy tenancy;
    struct node_alerts node_alerts;
    TAILQ_HEAD(, tenant) list;
    uint32_t failure_count;
    struct failure failures[REMEMBERED_FAILURES]; /* a ring of the latest failures */
};

/* Passes a copy of the connection to its tenant's engine, which is started if need be. */
int tenants_adopt(struct tenants *tenants, const struct caller *client, struct error *error);

/* Call on SIGCHLD. */
void tenants_reap(struct tenants *tenants);

/* Call after a reload. Engines with clients go on as they are, under the new limits. */
void tenants_apply_settings(struct tenants *tenants);

/* Waits a few seconds at most for the engines to exit. */
void tenants_stop(struct tenants *tenants);
