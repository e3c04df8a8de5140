/* One HTTP exchange, through libcurl. All share one pool of connections. */
#pragma once

#include <event2/event.h>

#include "common/list.h"
#include "fetcher/http/response.h"

/* Traffic in proto/feedd.proto gives the meanings. */
struct traffic {
    uint64_t requests, bytes, retries, throttled, races;
    uint64_t first_byte_ns, total_ns, backoff_ns;
};

extern struct traffic traffic;

enum transfer_end {
    TRANSFER_WHOLE,
    TRANSFER_STOPPED,     /* by a callback */
    TRANSFER_BROKEN,      /* another may succeed */
    TRANSFER_UNREACHABLE, /* likewise, but no connection was made */
    TRANSFER_FAILED,      /* another would fail too */
};

struct transfer_progress {
    uint64_t started_ns;
    uint64_t answered_ns; /* 0 until the whole head has come */
    uint64_t active_ns;   /* when it started, or the last bytes came */
    uint64_t bytes;       /* of the body */
};

struct transfer_handler {
    /* These two return false to stop the transfer. */
    bool (*on_head)(void *owner, struct response *response);
    bool (*on_body)(void *owner, struct response *response, const void *bytes, size_t size);
    /* The transfer is freed after this. `error` is set for the last three kinds of end. */
    void (*on_end)(void *owner, struct response *response, enum transfer_end end,
                   const struct error *error);
};

/* Only `ca_file` is borrowed beyond transfer_start(), and must never be freed. */
struct transfer_options {
    const char *url;
    const struct strings *headers; /* whole lines; may be NULL */
    const char *range;             /* as "0-99"; may be NULL */
    const char *ca_file;           /* NULL for the usual authorities */
    bool is_head;
    bool needs_new_connection;
};

struct transfer;

int transfers_init(struct event_base *base, struct error *error);

/* The handler is called later, from the event loop. NULL if memory is short. */
struct transfer *transfer_start(const struct transfer_options *options,
                                const struct transfer_handler *handler, void *owner);

/* The handler is not called again. Safe in any transfer's callbacks. */
void transfer_cancel(struct transfer *transfer);

const struct transfer_progress *transfer_progress(const struct transfer *transfer);
