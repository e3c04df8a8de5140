/* AWS Signature Version 4, for S3 requests without a body. libcurl's own varies by version. */
#pragma once

#include <time.h>

#include "common/list.h"
#include "fetcher/credentials/keys.h"

/* The key that a secret gives for one day and region. Starts zeroed. */
struct signing_key {
    char *scope, *secret_key;
    uint8_t bytes[32];
};

void signing_key_cleanup(struct signing_key *key);

struct sigv4_request {
    const char *method;
    const char *url; /* in canonical form: encoded by uri_encode(), with its parameters sorted */
    const char *region;
    time_t time;
};

/* Appends the header lines. `cache` saves four of the five HMACs. 0 or -ENOMEM. */
int sigv4_sign(const struct sigv4_request *request, const struct keys *keys,
               struct signing_key *cache, struct strings *headers);
