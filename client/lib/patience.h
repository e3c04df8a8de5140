/* Bounded waits that the caller can interrupt. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/awake.h"
#include "proto/channel.h"

struct patience {
    double seconds; /* 0: for ever */
    bool (*interrupted)(void *context);
    void *context;
    uint64_t since_ns; /* by awake_ns() */
};

/* Starts the time again, as after any sign of life. */
void patience_renew(struct patience *patience);

/*
 * Waits a moment at most for `events` on `fd`, which may be -1. Fails with -EINTR or, naming what
 * was `awaited`, with -ETIMEDOUT.
 */
int patience_wait(struct patience *patience, int fd, short events, const char *awaited,
                  struct error *error);

/*
 * Sends what is queued, and gives a message. An Error comes back as a failure. Fails with -EAGAIN,
 * and `awaited` as the text, if none has come.
 */
int receive_reply(struct channel *channel, const char *awaited, Wire__Message **message,
                  int *passed_fd, struct error *error);

/* The same, but waits. */
int patience_receive(struct patience *patience, struct channel *channel, const char *awaited,
                     Wire__Message **message, int *passed_fd, struct error *error);
