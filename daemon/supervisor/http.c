#include "supervisor/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <sys/queue.h>

#include "base/log.h"

#define MAX_CONNECTIONS 16
#define MAX_HEADERS_SIZE (8 * KIB)
#define ACCEPT_RETRY_SECONDS 1
#define BACKLOG 64

/* libevent 2.1 neither counts connections nor ends slow ones, so we keep a list. */
struct connection {
    struct http *http;
    TAILQ_ENTRY(connection) link;
    struct evhttp_connection *inner;
    struct evhttp_request *request; /* while it waits for the page */
    bool has_asked;
    struct event *deadline;
};

struct http {
    struct event_base *base;
    struct http_page page;
    struct evhttp *server;
    struct evconnlistener *listener;      /* the server's */
    struct bufferevent *arrival;          /* accepted, but not yet in `connections` */
    struct event *resume;                 /* adds `arrival` to the list, and accepts again */
    TAILQ_HEAD(, connection) connections; /* the oldest first */
    size_t count;
};

/* For the listener's error callback, whose argument evhttp keeps for itself. */
static struct http *the_http;

static void on_closed(struct evhttp_connection *inner, void *argument)
{
    struct connection *connection = argument;
    /* When its client goes, evhttp leaves an unanswered request to us. */
    if (connection->request && !evhttp_request_get_connection(connection->request))
        evhttp_request_free(connection->request);
    TAILQ_REMOVE(&connection->http->connections, connection, link);
    connection->http->count--;
    unwatch(&connection->deadline);
    free(connection);
}

static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    struct connection *connection = argument;
    evhttp_connection_free(connection->inner);
}

/* Evicts a connection without a request first, so that idle connections lock nobody out. */
static void make_room(struct http *http)
{
    struct connection *victim = TAILQ_FIRST(&http->connections);
    while (victim && victim->has_asked)
        victim = TAILQ_NEXT(victim, link);
    victim = victim ?: TAILQ_FIRST(&http->connections);
    if (victim)
        evhttp_connection_free(victim->inner);
}

static void list_connection(struct http *http, struct evhttp_connection *inner)
{
    if (http->count == MAX_CONNECTIONS)
        make_room(http);
    AUTO_FREE struct connection *connection = calloc(1, sizeof(*connection));
    if (connection)
        connection->deadline =
            watch_timeout(http->base, -1, 0, *http->page.seconds, on_deadline, connection);
    if (!connection || !connection->deadline) {
        evhttp_connection_free(inner);
        return;
    }
    connection->http = http;
    connection->inner = inner;
    TAILQ_INSERT_TAIL(&http->connections, connection, link);
    http->count++;
    evhttp_connection_set_closecb(inner, on_closed, TAKE(connection));
}

static void on_resume(evutil_socket_t fd, short what, void *argument)
{
    struct http *http = argument;
    if (http->arrival) {
        /* evhttp has set the callback argument to its connection, or to NULL if it freed that. */
        void *inner;
        bufferevent_getcb(http->arrival, NULL, NULL, NULL, &inner);
        bufferevent_decref(TAKE(http->arrival));
        if (inner)
            list_connection(http, inner);
    }
    evconnlistener_enable(http->listener);
}

/* Accepts one for each turn of the loop, so that a flood leaves time for the daemon's own work. */
static struct bufferevent *on_arrival(struct event_base *base, void *argument)
{
    struct http *http = argument;
    evconnlistener_disable(http->listener);
    event_active(http->resume, EV_TIMEOUT, 0);
    if ((http->arrival = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE))) {
        bufferevent_incref(http->arrival);
        /* evhttp goes on reading while it writes the answer. */
        bufferevent_setwatermark(http->arrival, EV_READ, 0, 2 * MAX_HEADERS_SIZE);
    }
    return http->arrival;
}

/* A socket that cannot be accepted stays readable, and would spin the loop. */
static void on_accept_failure(struct evconnlistener *listener, void *server)
{
    log_fault(BLAME_SYSTEM, "cannot accept an HTTP connection: %m");
    if (event_add(the_http->resume, &(struct timeval){.tv_sec = ACCEPT_RETRY_SECONDS}) == 0)
        evconnlistener_disable(listener);
}

static void on_request(struct evhttp_request *request, void *argument)
{
    struct http *http = argument;
    struct connection *connection = TAILQ_FIRST(&http->connections);
    while (connection && connection->inner != evhttp_request_get_connection(request))
        connection = TAILQ_NEXT(connection, link);
    if (!connection) {
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
        return;
    }
    connection->request = request;
    connection->has_asked = true;
    http->page.wanted(http->page.owner);
}

static void on_other_path(struct evhttp_request *request, void *argument)
{
    evhttp_send_error(request, HTTP_NOTFOUND, NULL);
}

static void send_page(struct http *http, struct evhttp_request *request, const char *body,
                      size_t size)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    if (body && evhttp_add_header(headers, "Content-Type", http->page.content_type) == 0 &&
        evhttp_add_header(headers, "Connection", "close") == 0 &&
        evbuffer_add(evhttp_request_get_output_buffer(request), body, size) == 0)
        evhttp_send_reply(request, HTTP_OK, "OK", NULL);
    else
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
}

void http_answer(struct http *http, const char *body, size_t size)
{
    for (struct connection *next, *each = TAILQ_FIRST(&http->connections); each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->request)
            send_page(http, TAKE(each->request), body, size);
    }
}

static int start_listening(struct http *http, const char *address, struct error *error)
{
    struct sockaddr_storage storage;
    struct sockaddr *parsed = (struct sockaddr *)&storage;
    int size = sizeof(storage);
    if (evutil_parse_sockaddr_port(address, parsed, &size) < 0)
        return fail(error, EINVAL, "%s is not an address", address);
    AUTO_CLOSE int fd = socket(parsed->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 && errno == EAFNOSUPPORT)
        return fail(error, errno,
                    "cannot listen on %s: %m (under systemd, add AF_INET and AF_INET6 to "
                    "RestrictAddressFamilies=)",
                    address);
    if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0 ||
        bind(fd, parsed, (socklen_t)size) < 0 || listen(fd, BACKLOG) < 0)
        return fail(error, errno, "cannot listen on %s: %m", address);

    const unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC;
    if (!(http->listener = evconnlistener_new(http->base, NULL, NULL, flags, 0, fd)))
        return fail_no_memory(error);
    take_fd(&fd);
    evconnlistener_set_error_cb(http->listener, on_accept_failure);
    if (evhttp_bind_listener(http->server, http->listener))
        return 0;
    evconnlistener_free(TAKE(http->listener));
    return fail_no_memory(error);
}

DEFINE_AUTO(http)

int http_new(struct event_base *base, const char *address, const struct http_page *page,
             struct http **made, struct error *error)
{
    AUTO(http) struct http *http = calloc(1, sizeof(*http));
    if (!http)
        return fail_no_memory(error);
    *http = (struct http){base, *page, .server = evhttp_new(base)};
    TAILQ_INIT(&http->connections);
    http->resume = evtimer_new(base, on_resume, http);
    if (!http->server || !http->resume ||
        evhttp_set_cb(http->server, page->path, on_request, http) != 0)
        return fail_no_memory(error);
    evhttp_set_gencb(http->server, on_other_path, NULL);
    evhttp_set_bevcb(http->server, on_arrival, http);
    evhttp_set_allowed_methods(http->server, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http->server, MAX_HEADERS_SIZE);
    evhttp_set_max_body_size(http->server, 0);
    if (start_listening(http, address, error) < 0)
        return error->code;
    *made = the_http = TAKE(http);
    return 0;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    if (http->arrival)
        bufferevent_decref(http->arrival);
    if (http->server)
        evhttp_free(http->server);
    unwatch(&http->resume);
    free(http);
}
