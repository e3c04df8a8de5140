/* A *peer* is a message channel driven by libevent. Use it only on the event loop's thread. */
#pragma once

#include <event2/event.h>

#include "common/util.h"
#include "proto/channel.h"

#define MAX_REQUEST_SIZE (64 * MIB) /* enough for a list of half a million paths */
#define MAX_BRIEF_SIZE (4 * KIB)    /* limit on messages to the supervisor */

struct peer;

struct peer_handlers {
    /* May take ownership of `*passed_fd`. An error is sent to the peer, and closed() follows. */
    int (*message)(void *owner, const Wire__Message *message, int *passed_fd, struct error *error);
    /* The last call, and the only one in which the owner may free the peer. */
    void (*closed)(void *owner, const struct error *error);
};

/* Takes ownership of `fd`, even on failure. NULL on failure. */
struct peer *peer_new(struct event_base *base, int fd, size_t receive_limit,
                      const struct peer_handlers *handlers, void *owner);
void peer_free(struct peer *peer);

/* As channel_send(). Calls no handler: the event loop detects a closed connection later. */
int peer_send(struct peer *peer, const Wire__Message *message, int passed_fd);
void peer_send_error(struct peer *peer, const struct error *error);

/* Wrappers for the channel_ functions of the same names. */
size_t peer_queued(const struct peer *peer);
void peer_set_guard(struct peer *peer, struct channel_guard guard);
void peer_set_queue_limit(struct peer *peer, size_t frames);

/* Creates and adds an event, with a timer unless `seconds` is 0. NULL on failure. */
struct event *watch(struct event_base *base, int fd, short what, double seconds,
                    event_callback_fn callback, void *argument);

/* As watch(), for a timeout: time in which the process was suspended does not count. */
struct event *watch_timeout(struct event_base *base, int fd, short what, double seconds,
                            event_callback_fn callback, void *argument);

/* Makes the loop run the event's callback without waiting for its timer. */
void watch_fire(struct event *event);

void unwatch(struct event **event);
