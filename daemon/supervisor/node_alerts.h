/* Raises the node's alerts, while any stream is open. */
#pragma once

#include "base/alarm.h"
#include "supervisor/tenant.h"

enum {
    NODE_ALERTS_LOW_MEMORY,
    NODE_ALERTS_SWAPPING,
    NODE_ALERTS_ALARMS
};

/* Starts zeroed. */
struct node_alerts {
    const struct tenancy *tenancy;
    struct event *timer;
    uint64_t swapped_bytes;
    bool has_looked;
    struct alarm alarms[NODE_ALERTS_ALARMS];
    Wire__Alert *alerts[NODE_ALERTS_ALARMS];
};

/* Call when a client connects. The checks stop by themselves when no client is left. */
void node_alerts_start(struct node_alerts *node_alerts, const struct tenancy *tenancy);
void node_alerts_cleanup(struct node_alerts *node_alerts);

void node_alerts_describe(struct node_alerts *node_alerts, Wire__Status *status);
