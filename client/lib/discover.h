/* Finds the daemon: in $FEEDD_RUNTIME_DIR, else the system's, else a private one. */
#pragma once

#include "client/lib/patience.h"

/* Each gives a connected socket. This one starts a private daemon if it must. */
int discover_client_socket(struct patience *patience, struct error *error);

/* Starts nothing. `directory`, unless NULL, comes before all else. */
int discover_admin_socket(const char *directory, struct patience *patience, struct error *error);
