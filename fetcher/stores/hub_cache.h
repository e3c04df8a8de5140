/* What the Hub has been asked already. It limits look-ups, but not reads through their links. */
#pragma once

#include "fetcher/http/request.h"
#include "fetcher/stores/hub_syntax.h"

/* One request asks the Hub, and the others that need the answer wait for it. */
struct lookup {
    const struct request *asker; /* NULL if there is none */
    struct waiters waiters;
};

/* True if the request is to ask. Otherwise it has been made to wait. */
bool lookup_claim(struct lookup *lookup, struct request *request);

/* If the request was asking, wakes the others. They fail too, if `error` is not NULL. */
void lookup_release(struct lookup *lookup, const struct request *request,
                    const struct error *error);

/* A repository's revision. It keeps its commit, so that a push cannot change a running job's data.
 */
struct hub_revision {
    char *name;
    char commit[COMMIT_SIZE]; /* empty until it is known */
    struct lookup lookup;
};

/* NULL if memory is short. */
struct hub_revision *hub_revision_of(const struct hub_url *url);

struct hub_file {
    char *url;
    char *link;          /* where its bytes are; NULL until it is known, or after it has expired */
    unsigned generation; /* how many links it has had */
    struct object object;
    struct lookup lookup;

    /* Private. */
    unsigned users;
    TAILQ_ENTRY(hub_file) idle_link;
};

/* NULL if memory is short. */
struct hub_file *hub_file_take(const char *url);
void hub_file_release(struct hub_file *file);
