/* One try at a URL: a transfer, and a second on a new connection if the first is slow. */
#pragma once

#include <sys/queue.h>

#include "fetcher/http/download.h"
#include "fetcher/http/host.h"

struct exchange;

struct runner {
    struct exchange *exchange;
    struct transfer *transfer; /* NULL unless it is running */
    bool is_downloading;
    struct download_part part;
    struct error *failure; /* why it was stopped; NULL if nothing was wrong */
};

struct outcome {
    enum transfer_end end;           /* never TRANSFER_STOPPED */
    const struct response *response; /* NULL unless the end is TRANSFER_WHOLE */
    const struct error *error;       /* for the other ends */
    uint64_t active_ns;              /* of the last bytes, the start, or the end of a pause */
};

/* The owner sets the first four members, and zeroes the rest once. */
struct exchange {
    struct transfer_options options; /* but for the range; borrowed until the end */
    struct download *download;       /* takes the body of a success; if NULL, the response does */
    struct host *host;
    void (*on_end)(struct exchange *exchange, const struct outcome *outcome);

    LIST_ENTRY(exchange) link;
    struct runner first, second;
    bool was_raced;
    uint64_t bytes_before_race; /* the first runner's */
};

/* A transfer that is silent for `stall_ns` counts as broken. */
int exchanges_init(struct event_base *base, uint64_t stall_ns, struct error *error);

/* `on_end` is called once, later, and may free or restart the exchange. 0 or -ENOMEM. */
int exchange_start(struct exchange *exchange);

/* Whether the status says that the same request may succeed later. */
bool is_transient(const struct response *response);
