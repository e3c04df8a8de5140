/*
 * Keeps descriptors that users pass from blocking the supervisor.
 *
 * close() can block for ever: a FUSE file is flushed at every close, and a socket may linger at its
 * last. So such descriptors never enter the supervisor's table, which each new engine inherits. A
 * connection may hold some unread, so it is closed by a thread with its own descriptor table. If
 * that thread hangs, it holds no lock or socket that the next daemon needs.
 *
 * Only the event loop's thread may call these.
 */
#pragma once

#include "proto/channel.h"

/* For the channels and connections of `uid`. */
struct channel_guard quarantine_guard(uid_t uid);

/* As close_fd(), for a connection or a root directory. */
void quarantine_close(int *fd, uid_t uid);
