/* Starts an engine process, and sends it its credentials and settings. */
#pragma once

#include "base/peer.h"
#include "supervisor/access.h"
#include "supervisor/delegation.h"

/* Returns our end of the engine's control connection, or a negative errno. */
int launch_engine(pid_t *pid, struct error *error);

struct launch {
    const struct access *access;
    const struct delegation *delegation;
    const struct identity *tenant;
    int root_fd;
    bool is_private, is_trial;
};

/* The first message that an engine must get. */
int launch_send_setup(const struct launch *launch, struct peer *engine, struct error *error);
