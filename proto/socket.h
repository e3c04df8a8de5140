/* The daemon's two sockets, in a runtime directory whose path may be longer than sun_path. */
#pragma once

#include <sys/socket.h>

#define SYSTEM_RUNTIME_DIR "/run/feedd"
#define CLIENT_SOCKET "feedd.sock"
#define ADMIN_SOCKET "admin.sock"

/* Each gives a non-blocking descriptor or a negative errno. */
int socket_connect(const char *directory, const char *name);
int socket_listen(const char *directory, const char *name);

int socket_peer(int fd, struct ucred *peer);
