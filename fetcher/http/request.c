#include "fetcher/http/request.h"

#include "common/cleanup.h"
#include "fetcher/http/uri.h"

#define MAX_REDIRECTS 10
#define MAX_VERSIONS 8
#define MIN_STALL_NS (3 * NS_PER_S)
#define MAX_STALL_NS (30 * NS_PER_S)

static struct event_base *event_base;
static uint64_t patience_ns;

static void act(struct request *request, int verdict);

int requests_init(struct event_base *base, uint64_t patience, struct error *error)
{
    event_base = base;
    patience_ns = patience;
    return exchanges_init(base, MIN(MAX(patience / 4, MIN_STALL_NS), MAX_STALL_NS), error);
}

static void forget_target(struct request *request)
{
    free(request->target.url);
    strings_cleanup(&request->target.credentials);
    request->target = (struct target){0};
    free(TAKE(request->redirected_url));
    request->redirects = 0;
}

/* The job's error is also where the causes of retries go, so a success must clear it. */
static void finish(struct request *request, int code)
{
    struct job *job = request->job;
    job->error.code = code;
    if (request->ops->cleanup)
        request->ops->cleanup(request);
    forget_target(request);
    free(request);
    job->on_answer(job);
}

static void retry(struct request *request, struct setback setback)
{
    uint64_t delay_ns;
    if (backoff_next(&request->backoff, setback, patience_ns, &delay_ns, &request->job->error) <
        0) {
        finish(request, -ECOMM);
        return;
    }
    traffic.retries++;
    traffic.backoff_ns += delay_ns;
    struct timeval delay = timeval_of(delay_ns);
    if (event_add(&request->timer, &delay) < 0)
        finish(request, fail_no_memory(&request->job->error));
}

const char *request_url(const struct request *request)
{
    return request->redirected_url ?: request->target.url;
}

/* A download that has come further than ever earns its patience anew. */
static void note_progress(struct request *request)
{
    if (request->download.filled <= request->most_filled)
        return;
    request->most_filled = request->download.filled;
    request->backoff = (struct backoff){0};
    request->exchange.host->failing_since_ns = 0;
}

static int follow(struct request *request, const struct response *response, struct error *error)
{
    char *url;
    if (++request->redirects > MAX_REDIRECTS)
        return fail(error, EIO, "the server redirects more than %d times", MAX_REDIRECTS);
    if (uri_redirect(request_url(request), response->headers[HEADER_LOCATION], &url, error) < 0)
        return error->code;
    free(request->redirected_url);
    request->redirected_url = url;
    return REQUEST_SEND;
}

static void on_end(struct exchange *exchange, const struct outcome *outcome)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    const struct response *response = outcome->response;
    struct error *error = &request->job->error;
    struct setback setback = {.host = exchange->host, .started_ns = outcome->active_ns};
    if (response && !is_transient(response)) {
        int verdict = request->ops->on_response(request, response, error);
        act(request, verdict == REQUEST_FOLLOW ? follow(request, response, error) : verdict);
        return;
    }

    if (response) {
        error_format(error, -ECOMM, "%s answered %s", exchange->host->name,
                     response_status_text(response));
        setback.wait_seconds = response_wait_seconds(response);
        traffic.throttled += response->status == 429 || response->status == 503;
    } else {
        *error = *outcome->error;
        setback.is_unreachable = outcome->end == TRANSFER_UNREACHABLE;
    }
    note_progress(request);
    if (outcome->end == TRANSFER_FAILED)
        finish(request, error->code);
    else if (request->download.generation > MAX_VERSIONS)
        finish(request, fail(error, EIO, "the object keeps changing while it is read"));
    else
        retry(request, setback);
}

/* A read keeps what it has got, for as long as the store asks for the same thing. */
static struct download *download_for(struct request *request)
{
    const struct job *job = request->job;
    struct download wanted = {job->buffer, job->offset, .length = job->length};
    if (request->target.method == METHOD_PROBE)
        wanted = (struct download){.buffer = &request->probed_byte, .length = 1};
    else if (request->target.method != METHOD_READ)
        return NULL;
    if (request->download.buffer != wanted.buffer)
        request->download = wanted;
    return &request->download;
}

static int send_to_url(struct request *request, struct error *error)
{
    const struct target *target = &request->target;
    struct exchange *exchange = &request->exchange;
    const char *url = request_url(request);
    exchange->options = (struct transfer_options){
        .url = url,
        .headers = uri_same_origin(url, target->url) ? &target->credentials : NULL,
        .ca_file = target->ca_file,
        .is_head = target->method == METHOD_HEAD,
        /* After an outage, each idle connection may be dead and would cost a stall. */
        .needs_new_connection = request->backoff.failures >= 2,
    };
    exchange->download = download_for(request);
    exchange->host = host_of(url);
    exchange->on_end = on_end;
    return exchange->host && exchange_start(exchange) == 0 ? REQUEST_WAIT : fail_no_memory(error);
}

/* Carries out verdicts until the request waits for something, or is finished. */
static void act(struct request *request, int verdict)
{
    struct error *error = &request->job->error;
    for (;;) {
        switch (verdict) {
        case REQUEST_AGAIN:
            forget_target(request);
            verdict = request->ops->prepare(request, &request->target, error);
            break;
        case REQUEST_SEND:
            verdict = send_to_url(request, error);
            break;
        case REQUEST_WAIT:
            return;
        case -EAGAIN:
            retry(request, (struct setback){.started_ns = now_ns()});
            return;
        default:
            finish(request, verdict == REQUEST_DONE ? 0 : verdict);
            return;
        }
    }
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct request *request = context;
    int verdict = request->has_failed_wait ? request->job->error.code : REQUEST_AGAIN;
    request->has_failed_wait = false;
    act(request, verdict);
}

void request_start(struct job *job, const struct request_ops *ops)
{
    struct request *request = calloc(1, ops->size);
    if (!request) {
        job->error.code = fail_no_memory(&job->error);
        job->on_answer(job);
        return;
    }
    request->job = job;
    request->ops = ops;
    evtimer_assign(&request->timer, event_base, on_timer, request);
    act(request, REQUEST_AGAIN);
}

int request_wait(struct request *request, struct waiters *waiters)
{
    SLIST_INSERT_HEAD(waiters, request, link);
    return REQUEST_WAIT;
}

void waiters_wake(struct waiters *waiters, const struct error *error)
{
    /* The list has the newest first, and the oldest should go first. */
    struct waiters in_order = {0};
    struct request *request;
    while ((request = SLIST_FIRST(waiters))) {
        SLIST_REMOVE_HEAD(waiters, link);
        SLIST_INSERT_HEAD(&in_order, request, link);
    }
    SLIST_FOREACH (request, &in_order, link) {
        request->has_failed_wait = error;
        if (error)
            request->job->error = *error;
        event_active(&request->timer, EV_TIMEOUT, 0);
    }
}

bool request_object(const struct request *request, const struct response *response,
                    struct object *object)
{
    uint64_t size = request->download.size;
    if (request->target.method == METHOD_HEAD &&
        !response_number(response, HEADER_CONTENT_LENGTH, &size))
        return false;
    *object = response_object(response, size);
    return true;
}

int request_past_end(struct request *request, const struct response *response, struct error *error)
{
    if (request->target.method != METHOD_PROBE)
        return fail(error, ERANGE, "the range starts past the object's end");
    request->job->object = response_object(response, 0);
    return REQUEST_DONE;
}
