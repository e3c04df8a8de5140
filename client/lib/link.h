/* One stream's connection to an engine: the socket, the ring and the bell. */
#pragma once

#include "client/lib/patience.h"
#include "client/lib/slots.h"
#include "feedd/feedd.h"

struct link {
    struct channel *channel;
    Wire__Message *opened; /* its body is Opened, with a dataset */
    struct slots *slots;
    int bell;
    unsigned process;
    bool describe_only; /* set before opening: there will be `opened`, and no stream */
    struct error loss;  /* its code is 0 until the engine, or the GPU, has gone */

    struct gpu_identity gpu;
    bool has_gpu, engine_copies;
    const char *path; /* as feedd_stats names it */
    char reason[sizeof(struct error)];
};

#define LINK_INIT {.bell = -1, .path = "host"}

int link_open(struct link *link, const struct feedd_options *options, struct error *error);
void link_cleanup(struct link *link);

/* For when the engine has ended the stream: finds out why. Returns the error's code. */
int link_explain_loss(struct link *link, struct error *error);

/* The steps of link_open(). A daemon that has gone shows in the reply, and not when sending. */
int link_send(struct link *link, const Wire__Message *message, int passed_fd, struct error *error);
int link_await(struct link *link, struct patience *patience, Wire__Message__BodyCase wanted,
               const char *awaited, Wire__Message **reply, int *passed_fd, struct error *error);
int link_choose_path(struct link *link, const struct feedd_options *options,
                     struct patience *patience, struct error *error);
