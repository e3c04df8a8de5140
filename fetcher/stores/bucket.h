/* What S3 and Google Cloud Storage share: objects in buckets, behind S3's XML API. */
#pragma once

#include "fetcher/credentials/credentials.h"
#include "fetcher/stores/bucket_xml.h"

struct bucket_request;

/* What differs between them. */
struct cloud {
    struct credentials *credentials;
    const char *how_to_sign_in; /* advice, for an anonymous request that is refused */

    /* Sets the target's URL and credentials. `path` is encoded, and may have a query. */
    int (*address)(struct bucket_request *request, const char *path, struct target *target,
                   struct error *error);

    /* Sees each response first. Returns 0 to leave it to the shared logic, or else a verdict. */
    int (*check)(struct bucket_request *request, const struct response *response,
                 const struct bucket_error *said, struct error *error);
};

struct bucket_request {
    struct request request;
    const struct cloud *cloud;
    char bucket[256];
    const char *key; /* in the job's URL; empty for the bucket itself */
    enum bucket_step {
        BUCKET_ASK,     /* what the job asks for */
        BUCKET_FOLDER,  /* after a failed HEAD: is it a folder? */
        BUCKET_EXPLAIN, /* after a failed HEAD: a GET's error has a body, which names the cause */
    } step;
    const char *endpoint; /* set by `address`, unless it is the cloud's own */
    int head_status;
    unsigned generation; /* of the credentials that were sent */
    unsigned renewals, moves;
};

/* For a cloud's request_ops. */
int bucket_prepare(const struct cloud *cloud, struct request *request, struct target *target,
                   struct error *error);
int bucket_on_response(struct request *request, const struct response *response,
                       struct error *error);
