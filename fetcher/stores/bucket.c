#include "fetcher/stores/bucket.h"

#include <ctype.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/http/uri.h"

#define MAX_RENEWALS 2
#define MAX_MOVES 3

static int parse_url(struct bucket_request *self, struct error *error)
{
    const char *name = strstr(self->request.job->url, "://") + 3;
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("-._", name[length])))
        length++;
    if (length == 0 || length >= sizeof(self->bucket) || (name[length] && name[length] != '/'))
        return fail(error, EINVAL, "the bucket's name is missing or invalid");
    memcpy(self->bucket, name, length);
    self->key = name + length + (name[length] == '/');
    return 0;
}

static char *prefix_of(const struct bucket_request *self)
{
    return text_format("%s%s", self->key, *self->key ? "/" : "");
}

/* The parameters are in the order that signing needs. */
static char *listing_path(const struct bucket_request *self)
{
    const char *page = self->request.job->page;
    AUTO_FREE char *folder = uri_encode(self->key, "");
    AUTO_FREE char *token = uri_encode(page ?: "", "");
    if (!folder || !token)
        return NULL;
    return text_format("?%s%s%sdelimiter=%%2F&encoding-type=url&list-type=2%s&prefix=%s%s",
                       page ? "continuation-token=" : "", token, page ? "&" : "",
                       self->step == BUCKET_FOLDER ? "&max-keys=1" : "", folder,
                       *folder ? "%2F" : "");
}

static enum method method_of(const struct bucket_request *self)
{
    enum job_kind kind = self->request.job->kind;
    if (kind == JOB_LIST || self->step == BUCKET_FOLDER)
        return METHOD_GET;
    if (kind == JOB_READ)
        return METHOD_READ;
    return self->step == BUCKET_EXPLAIN ? METHOD_PROBE : METHOD_HEAD;
}

static int found_folder(struct bucket_request *self)
{
    self->request.job->object = (struct object){.is_folder = true};
    return REQUEST_DONE;
}

int bucket_prepare(const struct cloud *cloud, struct request *request, struct target *target,
                   struct error *error)
{
    struct bucket_request *self = (struct bucket_request *)request;
    self->cloud = cloud;
    if (parse_url(self, error) < 0)
        return error->code;
    if (!*self->key && request->job->kind == JOB_STAT)
        return found_folder(self);
    if (!*self->key && request->job->kind == JOB_READ)
        return fail(error, EINVAL, "this is a bucket, not an object");

    int result = credentials_get(cloud->credentials, request, error);
    if (result != 0)
        return result;
    self->generation = cloud->credentials->generation;
    target->method = method_of(self);
    AUTO_FREE char *path =
        target->method == METHOD_GET ? listing_path(self) : uri_encode(self->key, "/");
    return path ? cloud->address(self, path, target, error) : fail_no_memory(error);
}

static bool is_code(const struct bucket_error *said, const char *code)
{
    return strcmp(said->code, code) == 0;
}

static bool has_expired(const struct response *response, const struct bucket_error *said)
{
    return response->status == 401 || is_code(said, "ExpiredToken") ||
           is_code(said, "TokenRefreshRequired") || is_code(said, "InvalidToken") ||
           is_code(said, "InvalidTokenId") || is_code(said, "InvalidAccessKeyId");
}

static bool quotes(const char *text, const char *secret)
{
    return secret && strstr(text, secret);
}

/* As "AccessDenied: Access Denied", in the server's words if they are safe to show. */
static void describe(const struct bucket_request *self, const struct response *response,
                     const struct bucket_error *said, char *text, size_t size)
{
    const struct credentials *credentials = self->cloud->credentials;
    bool is_safe = self->generation == credentials->generation && !self->request.redirected_url &&
                   !quotes(said->message, credentials->keys.token) &&
                   !quotes(said->message, "Signature=");
    bool has_message = *said->message && is_safe;
    snprintf(text, size, "%s%s%s", *said->code ? said->code : response_status_text(response),
             has_message ? ": " : "", has_message ? said->message : "");
    text_blot(text);
}

static int explain(const struct bucket_request *self, const struct response *response,
                   const struct bucket_error *said, struct error *error)
{
    const char *origin = credentials_origin(self->cloud->credentials);
    const char *action = self->request.job->kind == JOB_LIST ? "listing" : "access";
    int status = response->status;
    char words[512];
    describe(self, response, said, words, sizeof(words));

    if (is_code(said, "NoSuchBucket"))
        return fail(error, ENOENT, "the bucket %s does not exist", self->bucket);
    if (status == 404)
        return fail(error, ENOENT, "no such object");
    if (is_code(said, "RequestTimeout"))
        return fail(error, EAGAIN, "the server answered %s", words);
    if (is_code(said, "RequestTimeTooSkewed"))
        return fail(error, EACCES, "this machine's clock is too far from the server's (%s)", words);
    if (is_code(said, "InvalidObjectState"))
        return fail(error, EIO, "the object is archived, and must be restored first (%s)", words);
    if (origin && is_code(said, "ExpiredToken"))
        return fail(error, EACCES, "the credentials from %s have expired (%s)", origin, words);
    if (origin && (status == 403 || has_expired(response, said)))
        return fail(error, EACCES, "%s is refused with the credentials from %s (%s)", action,
                    origin, words);
    if (status == 401 || status == 403)
        return fail(error, EACCES, "%s is refused without credentials (%s): %s", action, words,
                    self->cloud->how_to_sign_in);
    if (response_is_redirect(response) || is_code(said, "AuthorizationHeaderMalformed"))
        return fail(error, EINVAL, "the region or the endpoint is wrong for this bucket (%s)",
                    words);
    return fail(error, EIO, "the server answered %s", words);
}

static int go_to(struct bucket_request *self, enum bucket_step step)
{
    self->step = step;
    return REQUEST_AGAIN;
}

static int on_no_folder(struct bucket_request *self, struct error *error)
{
    return self->head_status == 404 ? fail(error, ENOENT, "no such object or folder")
                                    : go_to(self, BUCKET_EXPLAIN);
}

static int on_listing(struct bucket_request *self, const struct response *response,
                      struct error *error)
{
    struct job *job = self->request.job;
    AUTO_FREE char *prefix = prefix_of(self);
    if (!prefix)
        return fail_no_memory(error);
    int exists = bucket_parse_listing(response->body, response->body_size, prefix, self->endpoint,
                                      &job->listing, error);
    if (exists < 0)
        return exists;
    if (self->step == BUCKET_FOLDER) {
        listing_cleanup(&job->listing);
        return exists ? found_folder(self) : on_no_folder(self, error);
    }
    if (!exists && !job->page && *self->key)
        return fail(error, ENOENT, "no such folder: no key starts with this prefix");
    return REQUEST_DONE;
}

static int on_object(struct bucket_request *self, const struct response *response)
{
    struct job *job = self->request.job;
    if (!request_object(&self->request, response, &job->object))
        return go_to(self, BUCKET_EXPLAIN);
    job->object.version = bucket_version(response->headers[HEADER_ETAG], self->endpoint);
    /* Stores that have real folders, and s3fs's markers, answer for a folder's own name. */
    const char *type = response->headers[HEADER_CONTENT_TYPE];
    if (job->kind == JOB_STAT && job->object.size == 0 && type && strstr(type, "directory"))
        return found_folder(self);
    return REQUEST_DONE;
}

static int on_failure(struct bucket_request *self, const struct response *response,
                      const struct bucket_error *said, struct error *error)
{
    struct credentials *credentials = self->cloud->credentials;
    enum method method = self->request.target.method;
    int status = response->status;
    if (response_is_redirect(response) && response->headers[HEADER_LOCATION])
        return REQUEST_FOLLOW;
    if (credentials_origin(credentials) && has_expired(response, said) &&
        self->renewals++ < MAX_RENEWALS) {
        credentials_reject(credentials, self->generation);
        return go_to(self, BUCKET_ASK);
    }
    /* The signature may have aged while the job was suspended. */
    if (is_code(said, "RequestTimeTooSkewed") && self->renewals++ < MAX_RENEWALS)
        return REQUEST_AGAIN;
    if (method == METHOD_HEAD) {
        self->head_status = status;
        return go_to(self, status == 404 || status == 403 ? BUCKET_FOLDER : BUCKET_EXPLAIN);
    }
    if (self->step == BUCKET_FOLDER && !is_code(said, "NoSuchBucket"))
        return on_no_folder(self, error);
    if (status == 416 && method != METHOD_GET)
        return request_past_end(&self->request, response, error);
    return explain(self, response, said, error);
}

int bucket_on_response(struct request *request, const struct response *response,
                       struct error *error)
{
    struct bucket_request *self = (struct bucket_request *)request;
    struct bucket_error said = {0};
    if (!response_is_success(response))
        bucket_parse_error(response->body, response->body_size, &said);

    int verdict = self->cloud->check(self, response, &said, error);
    if (verdict == REQUEST_AGAIN && ++self->moves > MAX_MOVES)
        return fail(error, EINVAL, "the server keeps naming another region for this bucket");
    if (verdict != 0)
        return verdict;
    if (!response_is_success(response))
        return on_failure(self, response, &said, error);
    return request->target.method == METHOD_GET ? on_listing(self, response, error)
                                                : on_object(self, response);
}
