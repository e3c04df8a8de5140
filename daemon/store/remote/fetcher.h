/*
 * The engine's connection to one client's fetcher: the process that does the HTTP, with that
 * client's network and credentials. Bytes come through shared memory. Any thread.
 */
#pragma once

#include <semaphore.h>

#include "common/util.h"
#include "proto/channel.h"

#define FETCHER_MAX_READ (8 * MIB)

struct fetcher;

/* `*peer_fd` is the socket that the fetcher is to serve. Requests wait until it does. */
int fetcher_new(struct fetcher **created, int *peer_fd, struct error *error);

/* These accept NULL. */
struct fetcher *fetcher_retain(struct fetcher *fetcher);
void fetcher_release(struct fetcher *fetcher);

/* Ends the process, fails all calls, and drops the reference from fetcher_new(). Accepts NULL. */
void fetcher_close(struct fetcher *fetcher);

/* Fails with -ENOLINK if the process has died or been closed, as every call then does. */
int fetcher_check(struct fetcher *fetcher, struct error *error);

struct object_call {
    Wire__ObjectRequest request; /* the caller sets all but `id` and `buffer_offset` */

    /* The outcome, valid until the cleanup. */
    struct error error;
    const Wire__ObjectReply *reply;
    const uint8_t *bytes;

    /* The fetcher's. */
    struct fetcher *fetcher;
    void (*done)(struct object_call *call);
    sem_t has_ended;
    Wire__Message *message;
    size_t first_unit, units; /* of the shared memory */
};

/* Borrows `url` until the call has begun. */
void object_call_init(struct object_call *call, Wire__ObjectRequest__Kind kind, const char *url);
void object_call_cleanup(struct object_call *call);

/* Blocks until the reply has come, and returns the error's code. */
int fetcher_call(struct fetcher *fetcher, struct object_call *call);

/*
 * Begins a call for which nobody waits yet, and blocks only while such calls have used their share
 * of the memory. `done` runs once, in any thread, and must make no call.
 */
void fetcher_start(struct fetcher *fetcher, struct object_call *call,
                   void (*done)(struct object_call *call));

/* Counts bytes of samples that no cache has taken. */
void fetcher_count_unkept(struct fetcher *fetcher, uint64_t bytes);

/* A number that changes with each call. */
uint64_t fetcher_calls(struct fetcher *fetcher);

/* Storage for a status. */
struct fetcher_report {
    Wire__Remote remote;
    Wire__Traffic traffic;
};

Wire__Remote *fetcher_describe(struct fetcher *fetcher, struct fetcher_report *report);
