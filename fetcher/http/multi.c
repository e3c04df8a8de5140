#include "fetcher/http/multi.h"

#include <stdlib.h>

#include "common/util.h"

/* libcurl's default follows the number of transfers, so it closes connections in every lull. */
#define MAX_IDLE_CONNECTIONS 512L

static struct {
    CURLM *handle;
    struct event_base *base;
    struct event *timer;
    void (*on_done)(CURL *easy, CURLcode code);
} multi;

static void advance(curl_socket_t socket, int ready)
{
    int count;
    curl_multi_socket_action(multi.handle, socket, ready, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(multi.handle, &count));)
        if (message->msg == CURLMSG_DONE)
            multi.on_done(message->easy_handle, message->data.result);
}

static void on_ready(evutil_socket_t socket, short events, void *context)
{
    advance(socket,
            (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(evutil_socket_t fd, short events, void *context)
{
    advance(CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int wanted, void *context, void *watcher)
{
    if (watcher)
        event_free(watcher);
    if (wanted == CURL_POLL_REMOVE)
        return 0;
    short events = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *event = event_new(multi.base, socket, events | EV_PERSIST, on_ready, NULL);
    curl_multi_assign(multi.handle, socket, event);
    /* A socket that cannot be watched looks stalled, and its request is retried. */
    if (event)
        event_add(event, NULL);
    return 0;
}

static int set_timer(CURLM *handle, long milliseconds, void *context)
{
    if (milliseconds < 0)
        return event_del(multi.timer);
    struct timeval delay = timeval_of((uint64_t)milliseconds * NS_PER_MS);
    return event_add(multi.timer, &delay);
}

int multi_init(struct event_base *base, void (*on_done)(CURL *easy, CURLcode code),
               struct error *error)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(error, EIO, "libcurl cannot start");
    multi.base = base;
    multi.on_done = on_done;
    multi.timer = evtimer_new(base, on_timeout, NULL);
    multi.handle = curl_multi_init();
    if (!multi.timer || !multi.handle)
        return fail_no_memory(error);
    curl_multi_setopt(multi.handle, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi.handle, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi.handle, CURLMOPT_MAXCONNECTS, MAX_IDLE_CONNECTIONS);
    curl_multi_setopt(multi.handle, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
    return 0;
}

bool multi_add(CURL *easy)
{
    return curl_multi_add_handle(multi.handle, easy) == CURLM_OK;
}

void multi_remove(CURL *easy)
{
    curl_multi_remove_handle(multi.handle, easy);
}
