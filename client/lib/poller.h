/* The epoll descriptor behind feedd_loader_fd(). It is made on demand and survives reconnects. */
#pragma once

#include <stdint.h>

#include "common/error.h"

struct poller {
    int fd, timer;
};

#define POLLER_INIT {.fd = -1, .timer = -1}

/* Returns the descriptor or a negative errno. `doorbell` is the current doorbell, or -1. */
int poller_open(struct poller *poller, int doorbell, struct error *error);
void poller_cleanup(struct poller *poller);

/* These do nothing before poller_open(). */
int poller_add(const struct poller *poller, int doorbell, struct error *error);
void poller_remove(const struct poller *poller, int doorbell);
void poller_wake_in(const struct poller *poller, uint64_t nanoseconds);
