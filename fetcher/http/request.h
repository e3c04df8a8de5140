/*
 * Does a job's HTTP: a store says what to ask and what each answer means, and this retries what
 * may pass and follows redirects. A store's own state embeds the request, at its start.
 */
#pragma once

#include <event2/event_struct.h>

#include "fetcher/http/backoff.h"
#include "fetcher/http/exchange.h"

enum method {
    METHOD_HEAD,
    METHOD_GET,   /* the body comes in the response */
    METHOD_READ,  /* the job's range, into its buffer */
    METHOD_PROBE, /* the first byte, where HEAD does not work or does not say enough */
};

/* What to ask. The request frees the URL and the headers. */
struct target {
    enum method method;
    char *url;
    struct strings credentials; /* header lines, which go only to the origin of `url` */
    const char *ca_file;
};

/* What a store's functions return, if not an error. */
enum verdict {
    REQUEST_SEND = 0, /* from prepare */
    REQUEST_WAIT,     /* from prepare, after request_wait() */
    REQUEST_DONE,     /* the job has its answer */
    REQUEST_AGAIN,    /* call prepare again at once */
    REQUEST_FOLLOW,   /* from on_response, for a redirect */
};

struct request;

/* With the error -EAGAIN, the request is tried again after a backoff. */
struct request_ops {
    size_t size; /* of the store's state, which starts zeroed */
    /* Called before each try. The target starts zeroed. */
    int (*prepare)(struct request *request, struct target *target, struct error *error);
    /* Sees each answer but the transient failures. */
    int (*on_response)(struct request *request, const struct response *response,
                       struct error *error);
    /* Optional. The job has its answer or its error. */
    void (*cleanup)(struct request *request);
};

struct request {
    struct job *job;
    struct target target;
    char *redirected_url; /* NULL until a redirect is followed */

    /* Private. */
    const struct request_ops *ops;
    struct exchange exchange;
    struct download download;
    struct backoff backoff;
    struct event timer;
    SLIST_ENTRY(request) link;
    uint64_t most_filled;
    unsigned redirects;
    bool has_failed_wait;
    uint8_t probed_byte;
};

/* Requests that wait for one thing, such as credentials. Starts zeroed. */
SLIST_HEAD(waiters, request);

int requests_init(struct event_base *base, uint64_t patience_ns, struct error *error);

/* Calls the job's `on_answer` in the end, perhaps before it returns. */
void request_start(struct job *job, const struct request_ops *ops);

/* Returns REQUEST_WAIT. */
int request_wait(struct request *request, struct waiters *waiters);

/* From the event loop, each waiter is prepared again, or fails with `error` if that is not NULL. */
void waiters_wake(struct waiters *waiters, const struct error *error);

/* The URL that gave the current response. */
const char *request_url(const struct request *request);

/* The object, after a success of any method but METHOD_GET. False if its size was not given. */
bool request_object(const struct request *request, const struct response *response,
                    struct object *object);

/*
 * The verdict on a 416. A probe has found an empty object. A read fails with -ERANGE, since that
 * answer need not give the object's size or version.
 */
int request_past_end(struct request *request, const struct response *response, struct error *error);
