/* Who is served, as whom, and who may see and change what. docs/security.md has the reasons. */
#pragma once

#include "supervisor/identity.h"
#include "supervisor/settings.h"

struct access {
    const struct settings *settings;
    struct identity self;
    bool serves_all;     /* if false, only the daemon's own uid is served */
    uint64_t init_mount; /* the root mount of PID 1, since a service has mounts of its own */
    uid_t unmapped_uid;  /* what all users from outside our user namespace look like */
};

int access_init(struct access *access, const struct settings *settings, bool is_private,
                struct error *error);
void access_cleanup(struct access *access);

/* Refuses a user that this daemon does not serve. Needs no root directory, so runs at accept. */
int access_check_user(const struct access *access, const struct identity *caller, bool is_admin,
                      struct error *error);

/* Sets `tenant` to the identity for the client's engine. `tenant` borrows its groups. */
int access_choose_tenant(const struct access *access, const struct identity *client,
                         struct identity *tenant, struct error *error);

/* True if `root` is on neither the daemon's root mount nor PID 1's, as in a container. */
bool access_is_foreign(const struct access *access, struct root_id root);

/* Whether `tenant` has the daemon's own credentials and root directory. */
bool access_is_self(const struct access *access, const struct identity *tenant);

bool access_is_operator(const struct access *access, const struct identity *caller);
bool access_may_see(const struct access *access, const struct identity *caller, uid_t uid,
                    struct root_id root);
