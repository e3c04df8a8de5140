/* Finds a cloud's credentials in the first of its sources that has any, and keeps them fresh. */
#pragma once

#include "fetcher/credentials/keys.h"
#include "fetcher/http/request.h"

/* What a source returns, if not an error. */
enum finding {
    FOUND_NOTHING,
    FOUND_KEYS,    /* which may be anonymous */
    FOUND_COMMAND, /* which will print the keys */
};

struct credential_source {
    const char *name; /* for errors */
    int (*find)(struct keys *keys, struct strings *command, struct error *error);
    bool may_decline; /* its command's exit status 3 means that it found nothing */
};

/* The owner sets `sources`, and zeroes the rest. */
struct credentials {
    const struct credential_source *sources; /* ended by a zeroed one */

    struct keys keys;
    unsigned generation; /* how often keys have been found */

    /* Private. */
    const struct credential_source *source; /* that gave the keys, or is being asked */
    bool is_loading, is_rejected;
    uint64_t renewal_seconds, expiry_seconds; /* 0 for never */
    struct error failure;
    uint64_t failed_ns; /* 0 after a success */
    struct waiters waiters;
};

/* `command` is the --credentials words, and is borrowed for good. */
void credentials_init(struct event_base *base, const struct strings *command);

/* For a source: the --credentials command with the cloud's name added, if there is one. */
int credentials_from_caller(const char *cloud, struct strings *command, struct error *error);

/* For a request's prepare: 0 if `keys` can be used now, or else what it should return. */
int credentials_get(struct credentials *credentials, struct request *request, struct error *error);

/* Adds the token to the target, if there is one. */
int credentials_add_bearer(const struct credentials *credentials, struct target *target,
                           struct error *error);

/* A server says that the keys of that generation have expired. */
void credentials_reject(struct credentials *credentials, unsigned generation);

/* Where the keys came from. NULL if they are anonymous. */
const char *credentials_origin(const struct credentials *credentials);
