/* A channel driven by libevent. It belongs to the thread that runs the loop. */
#pragma once

#include <event2/event.h>

#include "common/util.h"
#include "proto/channel.h"

#define MAX_REQUEST_SIZE (64 * MIB) /* room for a list of half a million paths */
#define MAX_BRIEF_SIZE (4 * KIB)    /* of what the supervisor reads from any user */

struct peer;

struct peer_handlers {
    /* May take `*passed_fd`. A failure is sent to the peer, and then closes it. */
    int (*message)(void *owner, const Wire__Message *message, int *passed_fd, struct error *error);
    /* The last call, and the only one in which the owner may free the peer. */
    void (*closed)(void *owner, const struct error *error);
};

/* Takes `fd`, even on failure. */
struct peer *peer_new(struct event_base *base, int fd, size_t receive_limit,
                      const struct peer_handlers *handlers, void *owner);
void peer_free(struct peer *peer);

/* As channel_send(). Calls no handler: a peer that has gone is noticed by the loop. */
int peer_send(struct peer *peer, const Wire__Message *message, int passed_fd);
void peer_send_error(struct peer *peer, const struct error *error);

/* As for a channel. */
size_t peer_queued(const struct peer *peer);
void peer_set_guard(struct peer *peer, struct channel_guard guard);
void peer_set_queue_limit(struct peer *peer, size_t frames);

/* Creates and adds an event, with a timer unless `seconds` is 0. NULL on failure. */
struct event *watch(struct event_base *base, int fd, short what, double seconds,
                    event_callback_fn callback, void *argument);

/* As watch(), for a timeout: time in which the process was suspended does not count. */
struct event *watch_timeout(struct event_base *base, int fd, short what, double seconds,
                            event_callback_fn callback, void *argument);

/* Has the loop call the event's callback without waiting for its time. */
void watch_fire(struct event *event);

void unwatch(struct event **event);
