/* http:// and https://, on any web server. */
#include <openssl/evp.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/http/uri.h"
#include "fetcher/parse.h"
#include "fetcher/stores/secrets.h"
#include "fetcher/stores/stores.h"

struct web_request {
    struct request request;
    struct web_url url;
    bool is_head_useless;
};

static int add_login(const char *encoded_login, struct target *target, struct error *error)
{
    AUTO_FREE char *login =
        text_format("%s%s", encoded_login, strchr(encoded_login, ':') ? "" : ":");
    AUTO_FREE char *base64 = login ? malloc(2 * strlen(login) + 4) : NULL;
    if (!base64)
        return fail_no_memory(error);
    if (!uri_decode(login, false))
        return fail(error, EINVAL, "the URL's user or password holds %%00");
    EVP_EncodeBlock((uint8_t *)base64, (const uint8_t *)login, (int)strlen(login));
    if (strings_add(&target->credentials, text_format("Authorization: Basic %s", base64)) < 0)
        return fail_no_memory(error);
    return 0;
}

static int prepare(struct request *request, struct target *target, struct error *error)
{
    struct web_request *self = (struct web_request *)request;
    const struct job *job = request->job;
    const struct web_url *url = &self->url;
    if (job->kind == JOB_LIST)
        return fail(error, EOPNOTSUPP,
                    "a web server's folders cannot be listed: name the files with braces, as in "
                    "train-{000..127}.tar, or list them in a manifest");
    if (!url->bare && secrets_restore(job->url, &self->url, error) < 0)
        return error->code;

    AUTO_FREE char *whole =
        text_format("%s%s%s", url->bare, url->query ? "?" : "", url->query ?: "");
    if (!whole || !(target->url = uri_encode(whole, URI_PUNCTUATION)))
        return fail_no_memory(error);
    if (job->kind == JOB_READ)
        target->method = METHOD_READ;
    else
        target->method = self->is_head_useless ? METHOD_PROBE : METHOD_HEAD;
    return url->login ? add_login(url->login, target, error) : REQUEST_SEND;
}

/* The last component of the URL's path, which is empty if it has none. */
static const char *name_of(const struct web_request *self)
{
    const char *path = self->url.bare + uri_origin_length(self->url.bare);
    return *path ? strrchr(path, '/') + 1 : path;
}

static bool adds_a_slash(const char *url, const struct response *response)
{
    AUTO_FREE char *next = NULL;
    if (uri_redirect(url, response->headers[HEADER_LOCATION], &next, &(struct error){0}) < 0)
        return false;
    /* Only the paths count, since a server behind a proxy may not know its own public name. */
    const char *path = url + uri_origin_length(url), *next_path = next + uri_origin_length(next);
    size_t length = strcspn(path, "?");
    return strcspn(next_path, "?") == length + 1 && strncmp(path, next_path, length) == 0 &&
           next_path[length] == '/';
}

/* HTTP has no folders, so this is a guess. If it is wrong, the files inside will be missing. */
static bool seems_a_folder(const struct web_request *self, const struct response *response)
{
    if (self->request.job->kind != JOB_STAT)
        return false;
    if (response_is_redirect(response))
        return adds_a_slash(request_url(&self->request), response);
    if (strpbrk(name_of(self), ".*?[{"))
        return false;
    /* A 403 to HEAD may be that of a link which is signed for GET alone. */
    return response->status == 404 || (response->status == 403 && self->is_head_useless);
}

/* Servers label a .gz file as encoded, and then send the file itself. */
static bool is_packed_on_the_way(const struct web_request *self, const struct response *response)
{
    const char *suffix = strrchr(name_of(self), '.') ?: "";
    return response_is_encoded(response, HEADER_CONTENT_ENCODING) && strcmp(suffix, ".gz") != 0 &&
           strcmp(suffix, ".tgz") != 0 && strcmp(suffix, ".zst") != 0;
}

static int try_without_head(struct web_request *self)
{
    self->is_head_useless = true;
    return REQUEST_AGAIN;
}

static int on_success(struct web_request *self, const struct response *response,
                      struct error *error)
{
    struct object *object = &self->request.job->object;
    if (is_packed_on_the_way(self, response))
        return fail(error, EIO,
                    "the server compresses the file (Content-Encoding) though asked not to, so it "
                    "cannot be read in ranges");
    /* Some servers give every HEAD the length of its own empty body. */
    if (!request_object(&self->request, response, object) ||
        (object->size == 0 && self->request.target.method == METHOD_HEAD))
        return try_without_head(self);
    /* A query may choose the file, and two files may well have one date. */
    const char *query = self->url.query;
    if (query && object->version && !response->headers[HEADER_ETAG])
        object->version = version_mix(object->version, query);
    return REQUEST_DONE;
}

static int on_response(struct request *request, const struct response *response,
                       struct error *error)
{
    struct web_request *self = (struct web_request *)request;
    if (response_is_success(response))
        return on_success(self, response, error);
    if (seems_a_folder(self, response)) {
        request->job->object = (struct object){.is_folder = true};
        return REQUEST_DONE;
    }
    if (response_is_redirect(response))
        return REQUEST_FOLLOW;
    if (request->target.method == METHOD_HEAD)
        return response->status == 404 ? response_fail(response, error) : try_without_head(self);
    if (response->status == 416)
        return request_past_end(request, response, error);
    if (response->status == 403 && self->url.query)
        return fail(error, EACCES, "access is refused (%s): a signed link may have expired",
                    response_status_text(response));
    return response_fail(response, error);
}

static void cleanup(struct request *request)
{
    web_url_cleanup(&((struct web_request *)request)->url);
}

const struct request_ops web_store = {sizeof(struct web_request), prepare, on_response, cleanup};
