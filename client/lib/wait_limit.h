/* Bounded waits that the caller can interrupt. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/awake.h"
#include "proto/channel.h"

struct wait_limit {
    double seconds; /* 0 for no timeout */
    bool (*interrupted)(void *context);
    void *context;
    uint64_t since_ns; /* by awake_ns() */
};

/* Restarts the timeout. */
void wait_limit_renew(struct wait_limit *wait_limit);

/*
 * Waits up to 100 ms for `events` on `fd`, or 5 ms if `fd` is -1, and returns 0. Fails with -EINTR
 * if interrupted, and with -ETIMEDOUT, naming `awaited`, once the timeout has passed.
 */
int wait_limit_wait(struct wait_limit *wait_limit, int fd, short events, const char *awaited,
                    struct error *error);

/*
 * Flushes the channel and receives a message without waiting. An Error message becomes a failure.
 * Fails with -EAGAIN, and `awaited` as the text, if no message has come.
 */
int receive_reply(struct channel *channel, const char *awaited, Wire__Message **message,
                  int *passed_fd, struct error *error);

/* Like receive_reply(), but waits for the message. */
int wait_limit_receive(struct wait_limit *wait_limit, struct channel *channel, const char *awaited,
                       Wire__Message **message, int *passed_fd, struct error *error);
