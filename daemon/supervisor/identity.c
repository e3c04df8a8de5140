#include "supervisor/identity.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/kernel_file.h"
#include "proto/socket.h"

#define ROOT_FLAGS (O_PATH | O_DIRECTORY)

static int by_number(const void *left, const void *right)
{
    const gid_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

/* Sorts the groups, and drops duplicates and the primary group, which only some logins list. */
static void tidy_groups(struct identity *identity, size_t count)
{
    gid_t *groups = identity->groups;
    qsort(groups, count, sizeof(*groups), by_number);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (groups[i] != identity->gid && (kept == 0 || groups[i] != groups[kept - 1]))
            groups[kept++] = groups[i];
    }
    identity->group_count = kept;
}

static int begin(struct identity *identity, uid_t uid, gid_t gid, size_t group_count,
                 struct error *error)
{
    if (group_count > NGROUPS_MAX)
        return fail(error, EACCES, "uid %u has over %d groups", uid, NGROUPS_MAX);
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.TaintedAlloc): bounded just above */
    *identity = (struct identity){uid, gid, .groups = calloc(group_count ?: 1, sizeof(gid_t))};
    return identity->groups ? 0 : fail_no_memory(error);
}

int identity_of_peer(struct identity *identity, int socket_fd, struct error *error)
{
    struct ucred peer;
    if (socket_peer(socket_fd, &peer) < 0)
        return fail(error, EACCES, "cannot tell who is connecting: %m");
    /* With no room, this gives the size that is needed. Some sandboxes know of no groups. */
    socklen_t size = 0;
    getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){0}, &size);
    if (begin(identity, peer.uid, peer.gid, size / sizeof(gid_t), error) < 0)
        return error->code;
    if (size && getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, identity->groups, &size) < 0)
        return fail(error, EACCES, "cannot tell the groups of uid %u: %m", peer.uid);
    tidy_groups(identity, size / sizeof(gid_t));
    return 0;
}

int identity_of_self(struct identity *identity, struct error *error)
{
    int count = getgroups(0, NULL);
    if (count >= 0 && begin(identity, geteuid(), getegid(), (size_t)count, error) < 0)
        return error->code;
    if (count < 0 || getgroups(count, identity->groups) != count)
        return fail(error, errno, "cannot list the daemon's groups: %m");
    tidy_groups(identity, (size_t)count);
    return 0;
}

int identity_copy(struct identity *copy, const struct identity *identity, struct error *error)
{
    if (begin(copy, identity->uid, identity->gid, identity->group_count, error) < 0)
        return error->code;
    memcpy(copy->groups, identity->groups, identity->group_count * sizeof(gid_t));
    copy->group_count = identity->group_count;
    copy->root = identity->root;
    return 0;
}

void identity_cleanup(struct identity *identity)
{
    free(TAKE(identity->groups));
}

static uint64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

int identity_set_root(struct identity *identity, int root_fd, struct error *error)
{
    /* Any other host file, such as a container's stdout, must not pass for the host's root. */
    int flags = fcntl(root_fd, F_GETFL);
    if (flags < 0 || (flags & ROOT_FLAGS) != ROOT_FLAGS)
        return fail(error, EPROTO, "the root directory must be opened with O_PATH | O_DIRECTORY");
    char path[64], text[256];
    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", root_fd);
    if (!kernel_file_read(path, text, sizeof(text)))
        return fail(error, errno, "the daemon cannot read %s: %m", path);
    /* Linux gives the inode from 5.14 on. Before that, the mount alone tells roots apart. */
    identity->root =
        (struct root_id){number_after(text, "\nmnt_id:"), number_after(text, "\nino:")};
    return 0;
}

bool identity_has_group(const struct identity *identity, gid_t group)
{
    return identity->gid == group ||
           bsearch(&group, identity->groups, identity->group_count, sizeof(group), by_number);
}

bool identity_same_credentials(const struct identity *a, const struct identity *b)
{
    return a->uid == b->uid && a->gid == b->gid && a->group_count == b->group_count &&
           memcmp(a->groups, b->groups, a->group_count * sizeof(gid_t)) == 0;
}

bool identity_same(const struct identity *a, const struct identity *b)
{
    return identity_same_credentials(a, b) && root_id_same(a->root, b->root);
}
