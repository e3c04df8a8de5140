/* One stream's connection to an engine: the socket, the ring and the bell. */
#pragma once

#include "client/lib/slots.h"
#include "feedd/feedd.h"

struct link {
    struct channel *channel;
    Wire__Message *opened; /* its body is Opened, with a dataset */
    struct slots *slots;
    int bell;
    unsigned process;
    struct error loss; /* its code is 0 until the engine has gone */
};

#define LINK_INIT {.bell = -1}

int link_open(struct link *link, const struct feedd_options *options, struct error *error);
void link_cleanup(struct link *link);

/* For when the engine has ended the stream: finds out why. Returns the error's code. */
int link_explain_loss(struct link *link, struct error *error);
