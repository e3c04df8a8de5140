/* The metrics endpoint. Anyone who reaches it sees the whole node, so names are off by default. */
#pragma once

#include "supervisor/admin.h"

/* Starts zeroed but for `admin`, and then listens nowhere. */
struct exporter {
    const struct admin *admin;
    char address[ADDRESS_SIZE];
    struct http *http;
    struct status_query *status_query; /* shared by all waiting requests */
    struct event *timer;               /* until the status query may start, and then its deadline */
    uint64_t next_status_query_ns;
};

/* Listens on `address`, or stops for "". On failure it goes back to the old address. */
int exporter_listen(struct exporter *exporter, const char *address, struct error *error);

/* As `answered` in struct tenancy. */
void exporter_engine_answered(struct exporter *exporter, const struct tenant *tenant,
                              const Wire__Status *status);

void exporter_cleanup(struct exporter *exporter);
