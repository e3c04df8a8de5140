#include "supervisor/admin.h"

#include <fcntl.h>

#include "base/log.h"
#include "supervisor/quarantine.h"

#define MAX_CONNECTIONS_PER_USER 32

struct admin_connection {
    struct admin *admin;
    LIST_ENTRY(admin_connection) link;
    struct identity caller;
    struct peer *peer;
    struct status_query *status_query; /* set while a query waits for engines */
    struct event *deadline; /* for the engines' answers, or else for the caller's request */
    uint64_t serial;
};

static const struct tenancy *tenancy_of(const struct admin_connection *connection)
{
    return &connection->admin->tenants->tenancy;
}

static void on_closed(void *owner, const struct error *error)
{
    struct admin_connection *connection = owner;
    if (error && (error->code == -EPROTO || error->code == -EACCES))
        log_error(error, "uid %u on admin.sock", connection->caller.uid);
    LIST_REMOVE(connection, link);
    unwatch(&connection->deadline);
    status_query_free(connection->status_query);
    peer_free(connection->peer);
    identity_cleanup(&connection->caller);
    free(connection);
}

static int set_deadline(struct admin_connection *connection, double seconds,
                        event_callback_fn callback, struct error *error)
{
    unwatch(&connection->deadline);
    connection->deadline =
        watch_timeout(tenancy_of(connection)->base, -1, 0, seconds, callback, connection);
    return connection->deadline ? 0 : fail_no_memory(error);
}

static void on_caller_silent(evutil_socket_t fd, short what, void *argument)
{
    struct admin_connection *connection = argument;
    struct error error;
    fail(&error, ETIMEDOUT, "no request came within feedd's client_timeout");
    peer_send_error(connection->peer, &error);
    on_closed(connection, &error);
}

static int await_caller(struct admin_connection *connection, struct error *error)
{
    double seconds = tenancy_of(connection)->access->settings->config.client_timeout;
    return set_deadline(connection, seconds, on_caller_silent, error);
}

static int reply(struct admin_connection *connection, const Wire__Message *message,
                 struct error *error)
{
    if (peer_send(connection->peer, message, -1) == -ENOMEM)
        return fail_no_memory(error);
    return await_caller(connection, error);
}

void admin_describe(const struct admin *admin, struct status_query *status_query,
                    Wire__Status *status)
{
    status->version = FEEDD_VERSION;
    status->pid = (uint32_t)getpid();
    status->now_ns = now_ns();
    status->uptime_seconds = (double)(status->now_ns - admin->started_ns) / NS_PER_S;
    status_query_describe(status_query, status);
}

static int send_status(struct admin_connection *connection, struct error *error)
{
    Wire__Status status = WIRE__STATUS__INIT;
    status.serial = connection->serial;
    admin_describe(connection->admin, connection->status_query, &status);
    int result = reply(connection, WIRE_MESSAGE(STATUS, status, &status), error);
    status_query_free(TAKE(connection->status_query));
    return result;
}

static void on_status_query_over(evutil_socket_t fd, short what, void *argument)
{
    struct admin_connection *connection = argument;
    struct error error;
    if (send_status(connection, &error) < 0) {
        peer_send_error(connection->peer, &error);
        on_closed(connection, &error);
    }
}

static int handle_query(struct admin_connection *connection, const Wire__Query *query,
                        struct error *error)
{
    connection->serial = query->serial;
    connection->status_query =
        status_query_start(connection->admin->tenants, &connection->caller, query->trace_since_ns);
    if (!connection->status_query)
        return fail_no_memory(error);
    return status_query_is_complete(connection->status_query)
               ? send_status(connection, error)
               : set_deadline(connection, STATUS_QUERY_SECONDS, on_status_query_over, error);
}

static int handle_reload(struct admin_connection *connection, struct error *error)
{
    if (!access_is_operator(tenancy_of(connection)->access, &connection->caller))
        return fail(error, EACCES,
                    "only root and the admin_group may reload, and not from a container");
    if (connection->admin->reload(connection->admin, error) < 0)
        return error->code;
    Wire__Reloaded reloaded = WIRE__RELOADED__INIT;
    return reply(connection, WIRE_MESSAGE(RELOADED, reloaded, &reloaded), error);
}

static int on_message(void *owner, const Wire__Message *message, int *passed_fd,
                      struct error *error)
{
    struct admin_connection *connection = owner;
    /* One request at a time, so a caller that never reads costs us one queued answer at most. */
    bool is_due = !connection->status_query && !peer_queued(connection->peer);
    if (is_due && message->body_case == WIRE__MESSAGE__BODY_QUERY)
        return handle_query(connection, message->query, error);
    if (is_due && message->body_case == WIRE__MESSAGE__BODY_RELOAD)
        return handle_reload(connection, error);
    return fail(error, EPROTO, "admin.sock takes one Query or Reload at a time");
}

/* Operators are counted apart, so that root in a container cannot lock the host's out. */
static size_t count_like(const struct admin *admin, const struct identity *caller)
{
    const struct access *access = admin->tenants->tenancy.access;
    size_t count = 0;
    const struct admin_connection *other;
    LIST_FOREACH (other, &admin->connections, link) {
        count += other->caller.uid == caller->uid &&
                 access_is_operator(access, &other->caller) == access_is_operator(access, caller);
    }
    return count;
}

static int open_connection(struct admin_connection *connection, const struct caller *caller,
                           struct error *error)
{
    static const struct peer_handlers handlers = {on_message, on_closed};
    if (identity_copy(&connection->caller, &caller->identity, error) < 0)
        return error->code;
    int fd = fcntl(caller->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return fail(error, errno, "cannot take another connection: %m");
    connection->peer =
        peer_new(tenancy_of(connection)->base, fd, MAX_BRIEF_SIZE, &handlers, connection);
    if (!connection->peer)
        return fail_no_memory(error);
    peer_set_guard(connection->peer, quarantine_guard(caller->identity.uid));
    return await_caller(connection, error);
}

int admin_adopt(struct admin *admin, const struct caller *caller, struct error *error)
{
    if (count_like(admin, &caller->identity) >= MAX_CONNECTIONS_PER_USER)
        return fail(error, EBUSY, "uid %u has %d connections to admin.sock already",
                    caller->identity.uid, MAX_CONNECTIONS_PER_USER);
    struct admin_connection *connection = calloc(1, sizeof(*connection));
    if (!connection)
        return fail_no_memory(error);
    connection->admin = admin;
    LIST_INSERT_HEAD(&admin->connections, connection, link);
    int result = open_connection(connection, caller, error);
    if (result < 0)
        on_closed(connection, NULL);
    return result;
}

void admin_engine_answered(struct admin *admin, const struct tenant *tenant,
                           const Wire__Status *status)
{
    struct admin_connection *connection;
    LIST_FOREACH (connection, &admin->connections, link) {
        if (!connection->status_query)
            continue;
        status_query_record(connection->status_query, tenant, status);
        if (status_query_is_complete(connection->status_query))
            watch_fire(connection->deadline);
    }
}

void admin_cleanup(struct admin *admin)
{
    while (!LIST_EMPTY(&admin->connections))
        on_closed(LIST_FIRST(&admin->connections), NULL);
}
