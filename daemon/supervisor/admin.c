#include "supervisor/admin.h"

#include "common/util.h"

#define ENGINE_TIMEOUT_SECONDS 2.0

struct admin_connection {
    struct admin *admin;
    LIST_ENTRY(admin_connection) link;
    struct peer *peer;
    struct event *deadline; /* set while a query waits for the engine */
    uint64_t own_serial, engine_serial;
};

static void answer(struct admin_connection *connection, size_t engine_count,
                   Wire__EngineStatus **engines)
{
    const struct admin *admin = connection->admin;
    struct tenant *tenant = admin->tenant;
    Wire__Status status = WIRE__STATUS__INIT;
    status.serial = connection->own_serial;
    status.version = FEEDD_VERSION;
    status.pid = (uint32_t)getpid();
    status.uptime_seconds = (double)(now_ns() - admin->started_ns) / NS_PER_S;
    status.n_engines = engine_count;
    status.engines = engines;
    status.engine_failures = tenant->failures;
    if (tenant->failures) {
        status.last_failure = tenant->last_failure;
        status.last_failure_age_seconds = (double)(now_ns() - tenant->last_failure_ns) / NS_PER_S;
    }
    unwatch(&connection->deadline);
    peer_send(connection->peer, WIRE_MESSAGE(STATUS, status, &status), -1);
}

static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    struct admin_connection *connection = argument;
    Wire__EngineStatus silent = WIRE__ENGINE_STATUS__INIT, *engines = &silent;
    silent.pid = (uint32_t)connection->admin->tenant->pid;
    silent.uid = geteuid();
    answer(connection, 1, &engines);
}

static int on_message(void *owner, const Wire__Message *message, int *passed_fd,
                      struct error *error)
{
    struct admin_connection *connection = owner;
    struct admin *admin = connection->admin;
    if (message->body_case != WIRE__MESSAGE__BODY_QUERY || connection->deadline)
        return fail(error, EPROTO, "admin.sock takes one Query at a time");
    connection->own_serial = message->query->serial;
    connection->engine_serial = ++admin->last_serial;
    if (!tenant_query(admin->tenant, connection->engine_serial)) {
        answer(connection, 0, NULL);
        return 0;
    }
    connection->deadline =
        watch(admin->base, -1, 0, ENGINE_TIMEOUT_SECONDS, on_deadline, connection);
    return connection->deadline ? 0 : fail_no_memory(error);
}

static void on_closed(void *owner, const struct error *error)
{
    struct admin_connection *connection = owner;
    LIST_REMOVE(connection, link);
    unwatch(&connection->deadline);
    peer_free(connection->peer);
    free(connection);
}

void admin_adopt(struct admin *admin, int fd)
{
    static const struct peer_handlers handlers = {on_message, on_closed};
    struct admin_connection *connection = calloc(1, sizeof(*connection));
    if (!connection) {
        close(fd);
        return;
    }
    connection->admin = admin;
    LIST_INSERT_HEAD(&admin->connections, connection, link);
    if (!(connection->peer = peer_new(admin->base, fd, MAX_REQUEST_SIZE, &handlers, connection)))
        on_closed(connection, NULL);
}

void admin_engine_answered(struct admin *admin, const Wire__Status *status)
{
    struct admin_connection *connection;
    LIST_FOREACH (connection, &admin->connections, link) {
        if (connection->deadline && !status)
            answer(connection, 0, NULL);
        else if (connection->deadline && connection->engine_serial == status->serial)
            answer(connection, status->n_engines, status->engines);
    }
}

void admin_cleanup(struct admin *admin)
{
    while (!LIST_EMPTY(&admin->connections))
        on_closed(LIST_FIRST(&admin->connections), NULL);
}
