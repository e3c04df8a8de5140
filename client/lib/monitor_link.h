/*
 * A monitor's connection to an engine. It never waits, and keeps its failures to itself, since
 * training must not depend on being watched. The links of a process share limits, so only one
 * thread at a time may be in any of these calls.
 */
#pragma once

#include <sys/queue.h>

#include "client/lib/discover.h"
#include "proto/channel.h"
#include "proto/monitor.h"

struct monitor_link {
    /* Private memory until the first connection. Each connection moves it, with its totals. */
    struct monitor_page *page;
    bool page_is_mapped;

    unsigned process;
    Wire__OpenMonitor *request;
    uint64_t began_ns, next_check_ns;
    struct discovery discovery;

    struct channel *channel; /* NULL while there is no connection */
    bool is_answered;
    LIST_ENTRY(monitor_link) connected;
};

/* Returns 0 or -ENOMEM. Call monitor_link_cleanup() either way. */
int monitor_link_init(struct monitor_link *link, const Wire__OpenMonitor *request);
void monitor_link_cleanup(struct monitor_link *link);

/* Now and then, notices a lost engine and tries to connect. Not for a link that was inherited. */
void monitor_link_tend(struct monitor_link *link, uint64_t now);
