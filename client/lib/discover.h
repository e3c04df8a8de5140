/* Finds the daemon: in $FEEDD_RUNTIME_DIR, else the system's, else a private one. */
#pragma once

#include "client/lib/wait_limit.h"

/* One loader's search for a daemon, repeated whenever the connection is lost. */
struct discovery {
    char *chosen;    /* $FEEDD_RUNTIME_DIR when the loader opened, or NULL */
    bool was_served; /* once set by the owner, a missing daemon is waited for */
    bool found_system;
    uint64_t grace_ns, began_ns;
    struct launch {
        int pipe;
        char output[512];
        uint64_t first_ns, next_ns;
    } launch; /* of a private daemon */
};

#define DISCOVERY_INIT {.launch.pipe = -1}

int discovery_init(struct discovery *discovery, double timeout_seconds, struct error *error);
void discovery_cleanup(struct discovery *discovery);

/*
 * Returns a connected socket, starting a private daemon if needed. Instead of waiting for the
 * daemon it fails with -EAGAIN, and the error's text names what is awaited.
 */
int discovery_try(struct discovery *discovery, struct error *error);

/* Like discovery_try(), but waits for the daemon. */
int discover_client_socket(struct wait_limit *wait_limit, struct error *error);

/* Returns a socket connected to admin.sock: in `directory`, if not NULL. Starts no daemon. */
int discover_admin_socket(const char *directory, struct wait_limit *wait_limit,
                          struct error *error);
