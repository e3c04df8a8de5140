/* The daemon's settings: the defaults, overridden by the file and then by the flags. */
#pragma once

#include <sys/types.h>

#include "supervisor/options.h"

#define NO_GROUP ((gid_t) - 1)

struct settings {
    struct config config; /* with the defaults that depend on this machine filled in */
    gid_t admin_gid;
};

/* Leaves `settings` as they were if it fails. */
int settings_load(struct settings *settings, const struct options *options, struct error *error);
