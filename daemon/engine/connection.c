#include "engine/connection.h"

#include "base/log.h"

/* With ESHUTDOWN, a client that was only suspended opens again. */
static void on_silence(evutil_socket_t fd, short what, void *argument)
{
    struct connection *connection = argument;
    struct error error;
    fail(&error, ESHUTDOWN, "no %s came within feedd's client_timeout", connection->awaited);
    log_fault(BLAME_CLIENT, "client %d: %s", connection->pid, error.text);
    connection->end(connection, &error);
}

int connection_await(struct connection *connection, const char *awaited, double extra_seconds,
                     struct error *error)
{
    connection->awaited = awaited;
    connection->deadline =
        watch_timeout(connection->base, -1, 0, connection->client_timeout + extra_seconds,
                      on_silence, connection);
    return connection->deadline ? 0 : fail_no_memory(error);
}

void connection_stop_waiting(struct connection *connection)
{
    unwatch(&connection->deadline);
}

int connection_send(struct peer *peer, const Wire__Message *message, int passed_fd,
                    struct error *error)
{
    return peer_send(peer, message, passed_fd) == -ENOMEM ? fail_no_memory(error) : 0;
}
