/*
 * The supervisor's view of one engine, from its start until it is reaped. An engine parses its
 * tenant's files and so may be compromised: nothing that it says is trusted.
 */
#pragma once

#include "base/peer.h"
#include "supervisor/access.h"
#include "supervisor/budgets.h"
#include "supervisor/delegation.h"

struct tenant;

/* What all tenants share. */
struct tenancy {
    struct event_base *base;
    const struct access *access;
    struct budgets budgets;
    struct delegation delegation;
    bool is_private;
    /*
     * Called with an engine's answer to a query. `status` is NULL if the engine has gone. Both
     * `tenant` and `status` are NULL when the GPU sampler has finished.
     */
    void (*answered)(struct tenancy *tenancy, const struct tenant *tenant,
                     const Wire__Status *status);
    void (*became_idle)(struct tenancy *tenancy);
};

struct tenant {
    struct tenancy *tenancy;
    TAILQ_ENTRY(tenant) link;
    struct identity identity;
    bool is_trial; /* serves one client, to find the sample that crashes engines */

    pid_t pid;           /* 0 if none was started, or it has been reaped */
    struct peer *engine; /* NULL once the engine is retired or killed */
    struct holding holding;
    struct hash_table leases; /* by connection */
    uint64_t last_connection;

    struct event *timer; /* for a ping, for the end of idling, or for a slow exit */
    unsigned silent_ticks;
    bool was_retired;
    char killed_because[128];
};

/* `root_fd` is borrowed. */
int tenant_start(struct tenant *tenant, int root_fd, struct error *error);

/* Passes a copy of `client_fd` to the engine. After -EPIPE the engine has been killed. */
int tenant_adopt(struct tenant *tenant, int client_fd, struct error *error);

void tenant_query(struct tenant *tenant, Wire__Query *query);

static inline bool tenant_is_idle(const struct tenant *tenant)
{
    return tenant->engine && tenant->leases.count == 0;
}

/* Has the engine exit, and kills it if it does not. */
void tenant_retire(struct tenant *tenant);

/* Kills the engine, unless `pid` is 0. Accepts a tenant that was never started. */
void tenant_free(struct tenant *tenant);
