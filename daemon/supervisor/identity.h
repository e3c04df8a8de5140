/* A peer's credentials and root directory, from the kernel. Equal identities are one tenant. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

struct root_id {
    uint64_t mount, inode; /* both 0 while unknown */
};

struct identity {
    uid_t uid;
    gid_t gid;
    gid_t *groups; /* sorted, and without `gid` */
    size_t group_count;
    struct root_id root;
};

/* Each leaves the root unknown. */
int identity_of_peer(struct identity *identity, int socket_fd, struct error *error);
int identity_of_self(struct identity *identity, struct error *error);

int identity_copy(struct identity *copy, const struct identity *identity, struct error *error);
void identity_cleanup(struct identity *identity);

/* Identifies `root_fd` without touching its file system, which the client may control. */
int identity_set_root(struct identity *identity, int root_fd, struct error *error);

bool identity_has_group(const struct identity *identity, gid_t group);
bool identity_same_credentials(const struct identity *a, const struct identity *b);
bool identity_same(const struct identity *a, const struct identity *b);

static inline bool root_id_same(struct root_id a, struct root_id b)
{
    return a.mount == b.mount && a.inode == b.inode;
}
