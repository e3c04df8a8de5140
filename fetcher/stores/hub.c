/* hf://, on the Hugging Face Hub. */
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/credentials/sources.h"
#include "fetcher/http/uri.h"
#include "fetcher/parse.h"
#include "fetcher/stores/hub_cache.h"
#include "fetcher/stores/stores.h"

#define MAX_FRESH_LINKS 3

struct hub_request {
    struct request request;
    struct hub_url url;
    struct hub_revision *revision;
    struct hub_file *file;
    enum hub_step {
        HUB_PIN,     /* finds the revision's commit */
        HUB_RESOLVE, /* finds the file's size, version and link */
        HUB_READ,
        HUB_TREE, /* lists a folder, or sees whether what is no file is one */
    } step;
    uint64_t linked_version; /* from a redirect on the way */
    unsigned generation;     /* of the link that was used */
    unsigned refused_links;
};

static struct credentials credentials = {.sources = hub_sources};
static char *endpoint;

static int begin(struct hub_request *self, struct error *error)
{
    const struct job *job = self->request.job;
    if (hub_url_parse(job->url, &self->url, error) < 0)
        return error->code;
    if (variable_is_true("HF_HUB_OFFLINE"))
        return fail(error, EINVAL, "HF_HUB_OFFLINE is set: unset it, or use a downloaded copy");
    if (!endpoint &&
        uri_endpoint("HF_ENDPOINT", variable("HF_ENDPOINT") ?: "https://huggingface.co", NULL,
                     &endpoint, error) < 0)
        return error->code;
    if (job->kind == JOB_READ && !*self->url.path)
        return fail(error, EINVAL, "this is a repository, not a file");
    if (job->kind != JOB_LIST && *self->url.path && !(self->file = hub_file_take(job->url)))
        return fail_no_memory(error);
    self->revision = hub_revision_of(&self->url);
    return self->revision ? 0 : fail_no_memory(error);
}

static char *url_of_step(const struct hub_request *self)
{
    const struct hub_url *url = &self->url;
    const char *commit = self->revision->commit, *page = self->request.job->page;
    if (self->step == HUB_READ)
        return strdup(self->file->link);
    AUTO_FREE char *encoded = uri_encode(self->step == HUB_PIN ? url->revision : url->path,
                                         self->step == HUB_RESOLVE ? "/" : "");
    if (!encoded)
        return NULL;
    if (self->step == HUB_PIN)
        return text_format("%s/api/%s/%s/revision/%s?expand=sha", endpoint, url->kind, url->repo,
                           encoded);
    if (self->step == HUB_TREE)
        return text_format("%s/api/%s/%s/tree/%s%s%s%s%s", endpoint, url->kind, url->repo, commit,
                           *encoded ? "/" : "", encoded, page ? "?" : "", page ?: "");
    bool is_model = strcmp(url->kind, "models") == 0;
    return text_format("%s/%s%s%s/resolve/%s/%s", endpoint, is_model ? "" : url->kind,
                       is_model ? "" : "/", url->repo, commit, encoded);
}

static int take_step(struct hub_request *self, enum hub_step step, enum method method,
                     struct error *error)
{
    struct target *target = &self->request.target;
    self->step = step;
    target->method = method;
    if (!(target->url = url_of_step(self)))
        return fail_no_memory(error);
    return uri_same_origin(target->url, endpoint)
               ? credentials_add_bearer(&credentials, target, error)
               : REQUEST_SEND;
}

static int found(struct hub_request *self, struct object object)
{
    self->request.job->object = object;
    return REQUEST_DONE;
}

static int prepare(struct request *request, struct target *target, struct error *error)
{
    struct hub_request *self = (struct hub_request *)request;
    const struct job *job = request->job;
    if (!self->revision && begin(self, error) < 0)
        return error->code;
    int result = credentials_get(&credentials, request, error);
    if (result != 0)
        return result;

    if (!*self->revision->commit)
        return lookup_claim(&self->revision->lookup, request)
                   ? take_step(self, HUB_PIN, METHOD_GET, error)
                   : REQUEST_WAIT;
    if (job->kind == JOB_LIST || self->step == HUB_TREE)
        return take_step(self, HUB_TREE, METHOD_GET, error);
    struct hub_file *file = self->file;
    if (!file)
        return found(self, (struct object){.is_folder = true});
    if (!file->link)
        return lookup_claim(&file->lookup, request)
                   ? take_step(self, HUB_RESOLVE, METHOD_HEAD, error)
                   : REQUEST_WAIT;
    if (job->kind == JOB_STAT || job->offset >= file->object.size)
        return found(self, file->object);
    self->generation = file->generation;
    return take_step(self, HUB_READ, METHOD_READ, error);
}

static bool is_code(const struct response *response, const char *code)
{
    return strcmp(response->headers[HEADER_ERROR_CODE] ?: "", code) == 0;
}

static int explain(const struct hub_request *self, const struct response *response,
                   struct error *error)
{
    const char *origin = credentials_origin(&credentials), *repo = self->url.repo;
    char advice[100] = "set HF_TOKEN, or run \"hf auth login\"";
    if (origin)
        snprintf(advice, sizeof(advice), "check that the token from %s may read it", origin);

    if (is_code(response, "GatedRepo"))
        return fail(error, EACCES, "%s is gated: accept its terms on the Hub, and %s", repo,
                    advice);
    if (is_code(response, "RevisionNotFound"))
        return fail(error, ENOENT, "%s has no revision \"%s\"", repo, self->url.revision);
    if (is_code(response, "EntryNotFound"))
        return fail(error, ENOENT, "no such file or folder in the repository");
    /* The Hub does not tell a missing repository from a private one. */
    if (response->status == 401 || is_code(response, "RepoNotFound"))
        return fail(error, response->status == 401 ? EACCES : ENOENT,
                    "the repository %s does not exist, or is private: %s", repo, advice);
    return response_fail(response, error);
}

static int keep_link(struct hub_request *self, char *link, uint64_t size, uint64_t version,
                     struct error *error)
{
    struct hub_file *file = self->file;
    if (!(file->link = link))
        return fail_no_memory(error);
    file->generation++;
    file->object = (struct object){.size = size, .version = version};
    lookup_release(&file->lookup, &self->request, NULL);
    return REQUEST_AGAIN;
}

/* A large file redirects to a signed link. A small one is served by the Hub, after redirects. */
static int on_resolved(struct hub_request *self, const struct response *response,
                       struct error *error)
{
    const char *url = request_url(&self->request);
    uint64_t size;
    self->linked_version =
        version_of_etag(response->headers[HEADER_LINKED_ETAG]) ?: self->linked_version;
    if (response_is_redirect(response)) {
        char *link;
        if (!self->linked_version || !response_number(response, HEADER_LINKED_SIZE, &size))
            return REQUEST_FOLLOW;
        if (uri_redirect(url, response->headers[HEADER_LOCATION], &link, error) < 0)
            return error->code;
        return keep_link(self, link, size, self->linked_version, error);
    }
    if (response->status == 404 && self->request.job->kind == JOB_STAT) {
        self->step = HUB_TREE;
        return REQUEST_AGAIN;
    }
    if (!response_is_success(response))
        return explain(self, response, error);
    if (!response_number(response, HEADER_CONTENT_LENGTH, &size))
        return fail(error, EIO, "the server does not give the file's size");
    return keep_link(self, strdup(url), size, self->linked_version ?: response_version(response),
                     error);
}

static int on_read(struct hub_request *self, const struct response *response, struct error *error)
{
    struct hub_file *file = self->file;
    struct object served;
    if (response_is_success(response) && request_object(&self->request, response, &served)) {
        if (served.size != file->object.size)
            return fail(error, EIO, "the file's size is not the one that the Hub gave");
        return found(self, file->object);
    }
    if (response->status < 400 || response->status == 416)
        return response_fail(response, error);
    /* Stores say in many ways that a link has expired. */
    if (++self->refused_links > MAX_FRESH_LINKS) {
        response_fail(response, error);
        return error_prefix(error, "the Hub's link to the file does not work");
    }
    if (self->generation == file->generation)
        free(TAKE(file->link));
    return REQUEST_AGAIN;
}

static int on_tree(struct hub_request *self, const struct response *response, struct error *error)
{
    struct job *job = self->request.job;
    if (job->kind == JOB_STAT)
        return found(self, (struct object){.is_folder = true});
    return hub_parse_tree(response, &job->listing, error) ?: REQUEST_DONE;
}

static int on_response(struct request *request, const struct response *response,
                       struct error *error)
{
    struct hub_request *self = (struct hub_request *)request;
    if (self->step == HUB_RESOLVE)
        return on_resolved(self, response, error);
    if (response_is_redirect(response))
        return REQUEST_FOLLOW;
    if (self->step == HUB_READ)
        return on_read(self, response, error);
    if (!response_is_success(response))
        return explain(self, response, error);
    if (self->step == HUB_TREE)
        return on_tree(self, response, error);
    if (hub_parse_commit(response, self->revision->commit, error) < 0)
        return error->code;
    lookup_release(&self->revision->lookup, request, NULL);
    return REQUEST_AGAIN;
}

static void cleanup(struct request *request)
{
    struct hub_request *self = (struct hub_request *)request;
    const struct error *error = request->job->error.code ? &request->job->error : NULL;
    if (self->revision)
        lookup_release(&self->revision->lookup, request, error);
    if (self->file) {
        lookup_release(&self->file->lookup, request, error);
        hub_file_release(self->file);
    }
    hub_url_cleanup(&self->url);
}

const struct request_ops hub_store = {sizeof(struct hub_request), prepare, on_response, cleanup};
