/* Bounded waits that the caller can interrupt. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/awake.h"
#include "proto/channel.h"

struct patience {
    double seconds; /* 0 for no timeout */
    bool (*interrupted)(void *context);
    void *context;
    uint64_t since_ns; /* by awake_ns() */
};

/* Restarts the timeout. */
void patience_renew(struct patience *patience);

/*
 * Waits up to 100 ms for `events` on `fd`, or 5 ms if `fd` is -1, and returns 0. Fails with -EINTR
 * if interrupted, and with -ETIMEDOUT, naming `awaited`, once the timeout has passed.
 */
int patience_wait(struct patience *patience, int fd, short events, const char *awaited,
                  struct error *error);

/*
 * Flushes the channel and receives a message without waiting. An Error message becomes a failure.
 * Fails with -EAGAIN, and `awaited` as the text, if no message has come.
 */
int receive_reply(struct channel *channel, const char *awaited, Wire__Message **message,
                  int *passed_fd, struct error *error);

/* Like receive_reply(), but waits for the message. */
int patience_receive(struct patience *patience, struct channel *channel, const char *awaited,
                     Wire__Message **message, int *passed_fd, struct error *error);
