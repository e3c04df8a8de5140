/* When to try again, and when to give up. */
#pragma once

#include "fetcher/http/host.h"

/* One request's failures since it last made progress. Starts zeroed. */
struct backoff {
    unsigned failures;
    uint64_t since_ns; /* when the first of those tries began */
};

struct setback {
    struct host *host; /* NULL if no server is to blame */
    bool is_unreachable;
    uint64_t started_ns;   /* of the try, or of its silence */
    uint64_t wait_seconds; /* that the server asked for */
};

/* Gives the time to wait, or else turns `cause` into the final error and returns -ECOMM. */
int backoff_next(struct backoff *backoff, struct setback setback, uint64_t patience_ns,
                 uint64_t *delay_ns, struct error *cause);
