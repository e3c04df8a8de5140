/* Raises the node's alerts, while any stream is open. */
#pragma once

#include "alarm.h"
#include "supervisor/tenant.h"

enum {
    LOOKOUT_LOW_MEMORY,
    LOOKOUT_SWAPPING,
    LOOKOUT_ALARMS
};

/* Starts zeroed. */
struct lookout {
    const struct tenancy *tenancy;
    struct event *timer;
    uint64_t swapped_bytes;
    bool has_looked;
    struct alarm alarms[LOOKOUT_ALARMS];
    Wire__Alert *alerts[LOOKOUT_ALARMS];
};

/* Call when a client connects. The checks stop by themselves when no client is left. */
void lookout_start(struct lookout *lookout, const struct tenancy *tenancy);
void lookout_cleanup(struct lookout *lookout);

void lookout_describe(struct lookout *lookout, Wire__Status *status);
