#include "base/peer.h"

#include "common/awake.h"

struct peer {
    struct channel *channel;
    struct event *readable, *writable;
    const struct peer_handlers *handlers;
    void *owner;
};

/* A timeout in awake time. Its event fires at least every AWAKE_TICK_NS until the deadline. */
struct timeout {
    struct event *event;
    uint64_t length_ns, due_ns;
    event_callback_fn callback;
    void *argument;
};

static int add_timer(struct event *event, uint64_t nanoseconds)
{
    struct timeval delay = timeval_of(nanoseconds);
    return event_add(event, &delay);
}

struct event *watch(struct event_base *base, int fd, short what, double seconds,
                    event_callback_fn callback, void *argument)
{
    struct event *event = event_new(base, fd, what, callback, argument);
    uint64_t nanoseconds = (uint64_t)(seconds * NS_PER_S);
    if (event && (seconds > 0 ? add_timer(event, nanoseconds) : event_add(event, NULL)) < 0)
        unwatch(&event);
    return event;
}

static int await_tick(struct timeout *timeout, uint64_t now)
{
    /* At least 1 ms, since libevent's clock is coarse and would wake us early again and again. */
    return add_timer(timeout->event, MIN(MAX(timeout->due_ns - now, NS_PER_MS), AWAKE_TICK_NS));
}

static void on_timeout_tick(evutil_socket_t fd, short what, void *argument)
{
    struct timeout *timeout = argument;
    uint64_t now = awake_ns();
    if (what == EV_TIMEOUT && now < timeout->due_ns && await_tick(timeout, now) == 0)
        return;
    if (event_get_events(timeout->event) & EV_PERSIST) {
        timeout->due_ns = now + timeout->length_ns;
        await_tick(timeout, now);
    }
    timeout->callback(fd, what, timeout->argument);
}

struct event *watch_timeout(struct event_base *base, int fd, short what, double seconds,
                            event_callback_fn callback, void *argument)
{
    if (seconds <= 0)
        return watch(base, fd, what, 0, callback, argument);
    struct timeout *timeout = malloc(sizeof(*timeout));
    struct event *event = timeout ? event_new(base, fd, what, on_timeout_tick, timeout) : NULL;
    if (!event) {
        free(timeout);
        return NULL;
    }
    uint64_t now = awake_ns(), length_ns = (uint64_t)(seconds * NS_PER_S);
    *timeout = (struct timeout){event, length_ns, now + length_ns, callback, argument};
    if (await_tick(timeout, now) < 0)
        unwatch(&event);
    return event;
}

void watch_fire(struct event *event)
{
    event_active(event, EV_READ, 0);
}

void unwatch(struct event **event)
{
    if (!*event)
        return;
    if (event_get_callback(*event) == on_timeout_tick)
        free(event_get_callback_arg(*event));
    event_free(TAKE(*event));
}

/* Reads one message per loop iteration, so that a busy peer cannot starve the others. */
static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct peer *peer = argument;
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int passed_fd = -1;
    struct error error;
    int result = channel_receive(peer->channel, &message, &passed_fd, &error);
    if (result == -EAGAIN)
        return;
    if (result == 0)
        result = peer->handlers->message(peer->owner, message, &passed_fd, &error);
    if (result < 0) {
        peer_send_error(peer, &error);
        peer->handlers->closed(peer->owner, &error);
    }
}

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    struct peer *peer = argument;
    int result = channel_flush(peer->channel);
    if (result < 0) {
        struct error error;
        error_format(&error, result, "the connection was closed");
        peer->handlers->closed(peer->owner, &error);
    } else if (channel_has_queued(peer->channel)) {
        event_add(peer->writable, NULL);
    }
}

struct peer *peer_new(struct event_base *base, int fd, size_t receive_limit,
                      const struct peer_handlers *handlers, void *owner)
{
    AUTO(channel) struct channel *channel = channel_new(fd, receive_limit);
    struct peer *peer = channel ? malloc(sizeof(*peer)) : NULL;
    if (!peer)
        return NULL;
    *peer = (struct peer){
        .channel = TAKE(channel),
        .readable = watch(base, fd, EV_READ | EV_PERSIST, 0, on_readable, peer),
        .writable = event_new(base, fd, EV_WRITE, on_writable, peer),
        .handlers = handlers,
        .owner = owner,
    };
    if (peer->readable && peer->writable)
        return peer;
    peer_free(peer);
    return NULL;
}

void peer_free(struct peer *peer)
{
    if (!peer)
        return;
    unwatch(&peer->readable);
    unwatch(&peer->writable);
    channel_free(peer->channel);
    free(peer);
}

int peer_send(struct peer *peer, const Wire__Message *message, int passed_fd)
{
    int result = channel_send(peer->channel, message, passed_fd);
    if (channel_has_queued(peer->channel))
        event_add(peer->writable, NULL);
    return result;
}

void peer_send_error(struct peer *peer, const struct error *error)
{
    channel_send_error(peer->channel, error);
}

size_t peer_queued(const struct peer *peer)
{
    return channel_queued(peer->channel);
}

void peer_set_guard(struct peer *peer, struct channel_guard guard)
{
    channel_set_guard(peer->channel, guard);
}

void peer_set_queue_limit(struct peer *peer, size_t frames)
{
    channel_set_queue_limit(peer->channel, frames);
}
