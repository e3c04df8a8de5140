/*
 * What feedctl needs of libfeedd beyond the public API, and the only header of this folder that it
 * includes. feedctl has the library built in, so none of this is exported or kept stable.
 */
#pragma once

#include <limits.h>

#include "feedd/feedd.h"
#include "proto/channel.h"

/* gpu_identify(), and the CUDA driver that the library has loaded, for check-gpu and tune. */
#include "client/lib/gpu/gpu.h"
#if __has_include(<cuda.h>)
#include "client/lib/gpu/driver.h"
#endif

/* One request to the daemon, and how long to wait for its reply. */
struct daemon_request {
    const Wire__Message *message;
    Wire__Message__BodyCase reply_type;
    double timeout_seconds;
    /* Optional. Called ten times a second or more; true fails the request with -EINTR. */
    bool (*interrupted)(void *context);
    void *context;
};

/* Asks the supervisor of the daemon in `directory`, or of the usual one for NULL. Starts none. */
int client_ask_supervisor(const char *directory, const struct daemon_request *request,
                          Wire__Message **reply, struct error *error);

/* Asks this user's engine, found as a trainer finds it. Starts a private daemon if need be. */
int client_ask_engine(const struct daemon_request *request, Wire__Message **reply,
                      struct error *error);

/* Opens a dataset without starting a stream. The reply's body is Opened. */
int client_describe(const struct feedd_options *options, Wire__Message **reply,
                    struct error *error);

/* Has the daemon copy every file of a dataset to local storage. */
int client_warm(const struct feedd_options *options, struct error *error);

/* Finds the feedd program that a private daemon would run. */
bool client_find_daemon(char program[PATH_MAX]);

/* Makes `error` the one that feedd_error_message() shows, and returns its code. */
int client_set_error(const struct error *error);
