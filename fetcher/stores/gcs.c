/* gs://bucket/key, through Google Cloud Storage's XML API. */
#include "common/text.h"
#include "fetcher/credentials/sources.h"
#include "fetcher/http/uri.h"
#include "fetcher/parse.h"
#include "fetcher/stores/bucket.h"
#include "fetcher/stores/stores.h"

static struct credentials credentials = {.sources = google_sources};
static char *endpoint;

static int address(struct bucket_request *request, const char *path, struct target *target,
                   struct error *error)
{
    static const char name[] = "STORAGE_EMULATOR_HOST";
    if (!endpoint && uri_endpoint(name, variable(name) ?: "https://storage.googleapis.com",
                                  "http://", &endpoint, error) < 0)
        return error->code;
    request->endpoint = variable(name) ? endpoint : NULL;
    target->url =
        text_format("%s/%s%s%s", endpoint, request->bucket, *path == '?' ? "" : "/", path);
    return target->url ? credentials_add_bearer(&credentials, target, error)
                       : fail_no_memory(error);
}

/* Google unpacks such an object on the way, and then ignores Range and gives no size. */
static int check(struct bucket_request *request, const struct response *response,
                 const struct bucket_error *said, struct error *error)
{
    if (response_is_success(response) && response_is_encoded(response, HEADER_STORED_ENCODING))
        return fail(error, EIO,
                    "the object is stored with a Content-Encoding, so it cannot be read in ranges: "
                    "upload it without one");
    return 0;
}

static int prepare(struct request *request, struct target *target, struct error *error)
{
    static const struct cloud google = {
        .credentials = &credentials,
        .how_to_sign_in = "set GOOGLE_OAUTH_ACCESS_TOKEN, or install google-auth to use its "
                          "default credentials from Python",
        .address = address,
        .check = check,
    };
    return bucket_prepare(&google, request, target, error);
}

const struct request_ops gcs_store = {
    .size = sizeof(struct bucket_request),
    .prepare = prepare,
    .on_response = bucket_on_response,
};
