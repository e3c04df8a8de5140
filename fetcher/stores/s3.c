/* s3://bucket/key, on AWS or a compatible server. */
#include <stdio.h>
#include <string.h>

#include "fetcher/credentials/sources.h"
#include "fetcher/names.h"
#include "fetcher/stores/bucket.h"
#include "fetcher/stores/s3_settings.h"
#include "fetcher/stores/sigv4.h"
#include "fetcher/stores/stores.h"

struct bucket {
    char *name;
    char region[REGION_SIZE]; /* as the server gave it; empty until then */
    struct signing_key signing_key;
};

struct s3_request {
    struct bucket_request base;
    struct bucket *bucket;
    char region[REGION_SIZE]; /* that it was sent to */
};

static struct credentials credentials = {.sources = aws_sources};
static struct s3_settings settings;
static bool has_settings;
static struct names buckets;

static const char *region_of(const struct bucket *bucket)
{
    if (*bucket->region)
        return bucket->region;
    if (settings.region_is_from_profile && credentials.keys.region)
        return credentials.keys.region;
    return settings.region ?: "us-east-1";
}

static int address(struct bucket_request *request, const char *path, struct target *target,
                   struct error *error)
{
    struct s3_request *self = (struct s3_request *)request;
    if (!has_settings && s3_settings_load(&settings, error) < 0)
        return error->code;
    has_settings = true;
    if (!(self->bucket = names_add(&buckets, request->bucket, sizeof(struct bucket))))
        return fail_no_memory(error);
    const char *region = region_of(self->bucket);
    if (!is_region(region))
        return fail(error, EINVAL, "\"%s\" is no AWS region: check AWS_REGION", region);
    stpcpy(self->region, region);

    request->endpoint = settings.endpoint;
    target->ca_file = settings.ca_file;
    if (!(target->url = s3_url(&settings, request->bucket, region, path)))
        return fail_no_memory(error);
    struct sigv4_request to_sign = {target->method == METHOD_HEAD ? "HEAD" : "GET", target->url,
                                    region, time(NULL)};
    if (credentials.keys.access_key &&
        sigv4_sign(&to_sign, &credentials.keys, &self->bucket->signing_key, &target->credentials) <
            0)
        return fail_no_memory(error);
    return REQUEST_SEND;
}

/* Learns the bucket's region from a server that was asked in another. */
static int check(struct bucket_request *request, const struct response *response,
                 const struct bucket_error *said, struct error *error)
{
    struct s3_request *self = (struct s3_request *)request;
    const char *region = response->headers[HEADER_BUCKET_REGION] ?: said->region;
    if ((response->status != 400 && !response_is_redirect(response)) || !is_region(region) ||
        strcmp(region, self->region) == 0)
        return 0;
    stpcpy(self->bucket->region, region);
    return REQUEST_AGAIN;
}

static int prepare(struct request *request, struct target *target, struct error *error)
{
    static const struct cloud amazon = {
        .credentials = &credentials,
        .how_to_sign_in = "set AWS_ACCESS_KEY_ID or AWS_PROFILE, or install botocore to use this "
                          "machine's role from Python",
        .address = address,
        .check = check,
    };
    return bucket_prepare(&amazon, request, target, error);
}

const struct request_ops s3_store = {
    .size = sizeof(struct s3_request),
    .prepare = prepare,
    .on_response = bucket_on_response,
};
