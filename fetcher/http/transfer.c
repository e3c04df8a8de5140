#include "fetcher/http/transfer.h"

#include <curl/curl.h>
#include <string.h>
#include <sys/queue.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "fetcher/http/multi.h"
#include "fetcher/http/trust.h"
#include "fetcher/parse.h"

#define RECEIVE_BUFFER (256 * KIB)
#define CONNECT_SECONDS 10L
#define DNS_CACHE_SECONDS 10L /* S3 spreads its load by giving other addresses each time */

struct traffic traffic;

struct transfer {
    SLIST_ENTRY(transfer) link; /* while it is spare or cancelled */
    CURL *easy;
    struct curl_slist *headers;
    const struct transfer_handler *handler;
    void *owner;
    bool is_cancelled, is_stopped;
    struct response response;
    struct transfer_progress progress;
    const char *ca_file; /* what the handle is set to; kept for as long as the process runs */
    char detail[CURL_ERROR_SIZE];
};

static struct trust trust;
static struct event *reaper;

/* Setting a handle up costs more than a small request, so handles are used again. */
static SLIST_HEAD(, transfer) spare, cancelled;

static size_t on_header(char *line, size_t one, size_t length, void *context)
{
    struct transfer *transfer = context;
    struct transfer_progress *progress = &transfer->progress;
    if (transfer->is_cancelled)
        return 0;
    if (progress->answered_ns) /* a trailer */
        return length;
    if (*line != '\r' && *line != '\n')
        return response_add_line(&transfer->response, line, length) < 0 ? 0 : length;
    if (transfer->response.status / 100 == 1)
        return length;
    progress->answered_ns = progress->active_ns = now_ns();
    transfer->is_stopped = !transfer->handler->on_head(transfer->owner, &transfer->response);
    return transfer->is_stopped ? 0 : length;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    traffic.bytes += size;
    if (transfer->is_cancelled || !transfer->progress.answered_ns)
        return 0;
    transfer->progress.bytes += size;
    transfer->progress.active_ns = now_ns();
    transfer->is_stopped =
        !transfer->handler->on_body(transfer->owner, &transfer->response, bytes, size);
    return transfer->is_stopped ? 0 : size;
}

static void detach(struct transfer *transfer)
{
    const struct transfer_progress *progress = &transfer->progress;
    uint64_t now = now_ns();
    traffic.first_byte_ns += (progress->answered_ns ?: now) - progress->started_ns;
    traffic.total_ns += now - progress->started_ns;
    multi_remove(transfer->easy);
}

static void recycle(struct transfer *transfer)
{
    curl_slist_free_all(TAKE(transfer->headers));
    response_cleanup(&transfer->response);
    SLIST_INSERT_HEAD(&spare, transfer, link);
}

/* libcurl lets no handle be removed from within its callbacks. */
static void reap_cancelled(evutil_socket_t fd, short events, void *context)
{
    for (struct transfer *transfer; (transfer = SLIST_FIRST(&cancelled));) {
        SLIST_REMOVE_HEAD(&cancelled, link);
        detach(transfer);
        recycle(transfer);
    }
}

void transfer_cancel(struct transfer *transfer)
{
    transfer->is_cancelled = true;
    SLIST_INSERT_HEAD(&cancelled, transfer, link);
    event_active(reaper, 0, 0);
}

/* libcurl's detail is shown only where it cannot hold a URL, or a proxy's password. */
static enum transfer_end explain(const struct transfer *transfer, CURLcode code,
                                 struct error *error)
{
    const char *summary = curl_easy_strerror(code);
    const char *detail = *transfer->detail ? transfer->detail : summary;
    long proxy_status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
    if (proxy_status / 100 == 4 && proxy_status != 408 && proxy_status != 429) {
        error_format(error, -EACCES, "the proxy refuses the connection (HTTP %ld)", proxy_status);
        return TRANSFER_FAILED;
    }
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
        error_format(error, -EIO,
                     "the server's certificate is not trusted (%s): for a private authority, set "
                     "SSL_CERT_FILE",
                     detail);
        return TRANSFER_FAILED;
    case CURLE_SSL_CACERT_BADFILE:
        error_format(error, -EINVAL, "the trusted certificates cannot be read (%s)", detail);
        return TRANSFER_FAILED;
    case CURLE_URL_MALFORMAT:
        error_format(error, -EINVAL, "the URL is malformed");
        return TRANSFER_FAILED;
    case CURLE_UNSUPPORTED_PROTOCOL:
        error_format(error, -EIO, "the server's answer is not HTTP");
        return TRANSFER_FAILED;
    case CURLE_COULDNT_RESOLVE_PROXY:
        error_format(error, -ECOMM, "the proxy's address is unknown or invalid");
        return TRANSFER_UNREACHABLE;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
        error_format(error, -ECOMM, "%s", detail);
        return TRANSFER_UNREACHABLE;
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
        error_format(error, -ECOMM, "the connection broke (%s)", detail);
        return TRANSFER_BROKEN;
    default:
        error_format(error, -ECOMM, "%s", summary);
        return TRANSFER_BROKEN;
    }
}

static void on_done(CURL *easy, CURLcode code)
{
    char *private;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &private);
    struct transfer *transfer = (struct transfer *)private;
    if (transfer->is_cancelled)
        return;
    if (code == CURLE_OK && !transfer->progress.answered_ns)
        code = CURLE_PARTIAL_FILE;

    struct error error;
    enum transfer_end end = TRANSFER_WHOLE;
    if (transfer->is_stopped)
        end = TRANSFER_STOPPED;
    else if (code != CURLE_OK)
        end = explain(transfer, code, &error);
    detach(transfer);
    transfer->handler->on_end(transfer->owner, &transfer->response, end, &error);
    recycle(transfer);
}

int transfers_init(struct event_base *base, struct error *error)
{
    /* Python's libraries accept this one in capitals too, as libcurl does the others. */
    const char *proxy = variable("HTTP_PROXY");
    if (proxy && !getenv("REQUEST_METHOD"))
        setenv("http_proxy", proxy, false);
    trust = trust_find();
    reaper = event_new(base, -1, 0, reap_cancelled, NULL);
    return reaper ? multi_init(base, on_done, error) : fail_no_memory(error);
}

static struct transfer *transfer_new(void)
{
    AUTO_FREE struct transfer *transfer = calloc(1, sizeof(*transfer));
    if (!transfer || !(transfer->easy = curl_easy_init()))
        return NULL;
    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "feedd/" FEEDD_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L); /* a key may hold "/../" */
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    /* HTTP/2 would put all requests on one connection, whose rate the stores limit. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_DNS_CACHE_TIMEOUT, DNS_CACHE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
    /* With its default folder set, libcurl would parse all authorities for each connection. */
    if (trust.file || trust.folder)
        curl_easy_setopt(easy, CURLOPT_CAPATH, trust.folder);
    if (trust.file)
        curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, trust.file);
    return TAKE(transfer);
}

static bool add_header(struct transfer *transfer, const char *line)
{
    struct curl_slist *headers = curl_slist_append(transfer->headers, line);
    transfer->headers = headers ?: transfer->headers;
    return headers;
}

static bool configure(struct transfer *transfer, const struct transfer_options *options)
{
    if (!add_header(transfer, "Accept-Encoding: identity"))
        return false;
    for (size_t i = 0; options->headers && i < options->headers->count; i++)
        if (!add_header(transfer, options->headers->items[i]))
            return false;

    CURL *easy = transfer->easy;
    const char *ca_file = options->ca_file ?: trust.file;
    if (ca_file != transfer->ca_file && curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file) != CURLE_OK)
        return false;
    transfer->ca_file = ca_file;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(easy, options->is_head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)options->needs_new_connection);
    return curl_easy_setopt(easy, CURLOPT_URL, options->url) == CURLE_OK &&
           curl_easy_setopt(easy, CURLOPT_RANGE, options->range) == CURLE_OK;
}

struct transfer *transfer_start(const struct transfer_options *options,
                                const struct transfer_handler *handler, void *owner)
{
    struct transfer *transfer = SLIST_FIRST(&spare);
    if (transfer)
        SLIST_REMOVE_HEAD(&spare, link);
    else if (!(transfer = transfer_new()))
        return NULL;

    uint64_t now = now_ns();
    transfer->handler = handler;
    transfer->owner = owner;
    transfer->is_cancelled = transfer->is_stopped = false;
    transfer->progress = (struct transfer_progress){.started_ns = now, .active_ns = now};
    if (!configure(transfer, options) || !multi_add(transfer->easy)) {
        recycle(transfer);
        return NULL;
    }
    traffic.requests++;
    return transfer;
}

const struct transfer_progress *transfer_progress(const struct transfer *transfer)
{
    return &transfer->progress;
}
