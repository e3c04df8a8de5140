#include "engine/session.h"

#include <sys/syscall.h>

#include "base/log.h"
#include "engine/monitor_session.h"
#include "engine/renderer_session.h"
#include "engine/stream_session.h"
#include "proto/socket.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

struct session {
    struct sessions *sessions;
    TAILQ_ENTRY(session) link;
    struct connection connection;
    int pidfd;
    struct event *client_exit;

    /* The client's first request chooses one of these. */
    struct stream_session stream;
    struct renderer_session rendering; /* its `connection` is set from OpenRenderer on */
    struct monitor_session *monitor;
};

struct session_item {
    uint64_t key;
    struct session *session;
};

static struct session_item *find_item(const struct hash_table *table, uint64_t key)
{
    return hash_table_find(table, sizeof(struct session_item), key);
}

/* `change` is 1 when the session comes, and -1 when it goes. */
static void count_cpus(struct session *session, int change)
{
    struct sessions *sessions = session->sessions;
    for (unsigned cpu = 0, left = cpuset_count(&session->connection.cpus); left > 0; cpu++) {
        if (!cpuset_has(&session->connection.cpus, cpu))
            continue;
        left--;
        if ((sessions->cpu_users[cpu] += change) > 0)
            cpuset_add(&sessions->cpus, cpu);
        else
            CPU_CLR_S(cpu, sizeof(sessions->cpus), sessions->cpus.parts);
    }
}

static void report_end(struct sessions *sessions, uint64_t id)
{
    Wire__Ended ended = WIRE__ENDED__INIT;
    ended.connection = id;
    /* If the supervisor cannot be told, the engine exits: that frees the stream's budgets too. */
    if (peer_send(sessions->supervisor, WIRE_MESSAGE(ENDED, ended, &ended), -1) == -ENOMEM)
        event_base_loopbreak(sessions->base);
    sessions->ended(sessions);
}

static void session_free(struct session *session)
{
    struct sessions *sessions = session->sessions;
    uint64_t id = session->connection.id;
    TAILQ_REMOVE(&sessions->list, session, link);
    sessions->count--;
    hash_table_remove(&sessions->by_id, sizeof(struct session_item),
                      find_item(&sessions->by_id, id));
    count_cpus(session, -1);
    connection_stop_waiting(&session->connection);
    unwatch(&session->client_exit);
    stream_session_cleanup(&session->stream);
    renderer_free(session->rendering.renderer);
    monitor_session_free(session->monitor);
    peer_free(session->connection.client);
    close_fd(&session->pidfd);
    free(session);
    report_end(sessions, id);
}

static void on_closed(void *owner, const struct error *error)
{
    struct session *session = owner;
    if (error->code != -EPIPE && error->code != -ESHUTDOWN)
        log_error(error, "client %d", session->connection.pid);
    session_free(session);
}

static void end_connection(struct connection *connection, const struct error *error)
{
    struct session *session = CONTAINER_OF(connection, struct session, connection);
    if (!error) {
        session_free(session);
        return;
    }
    peer_send_error(connection->client, error);
    on_closed(session, error);
}

static void on_client_exit(evutil_socket_t fd, short what, void *argument)
{
    struct session *session = argument;
    if (session->stream.turn.stream)
        stream_orphan(session->stream.turn.stream);
    session_free(session);
}

void sessions_reserved(struct sessions *sessions, const Wire__Reserved *reply)
{
    const struct session_item *item = find_item(&sessions->by_id, reply->connection);
    if (!item)
        return;
    struct session *session = item->session;
    struct error error;
    int result = session->rendering.connection
                     ? renderer_session_reserved(&session->rendering, reply, &error)
                     : stream_session_reserved(&session->stream, reply, &error);
    if (result < 0)
        end_connection(&session->connection, &error);
}

static void take_cpus(struct session *session, const uint32_t *cpus, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cpuset_add(&session->connection.cpus, cpus[i]);
    count_cpus(session, 1);
}

static int open_renderer(struct session *session, const Wire__OpenRenderer *request,
                         struct error *error)
{
    const struct pipeline_settings *settings = &session->sessions->settings;
    take_cpus(session, request->cpus, request->n_cpus);
    session->rendering.connection = &session->connection;
    return renderer_session_open(&session->rendering, request,
                                 settings->seek_tables ? settings->disk_cache : NULL, error);
}

static int open_stream(struct session *session, Wire__Open *request, bool on_trial, int *root_fd,
                       struct error *error)
{
    if (*root_fd < 0)
        return fail(error, EPROTO, "no root directory came with Open");
    take_cpus(session, request->cpus, request->n_cpus);
    if (stream_session_admit(&session->stream, request, on_trial, error) < 0 ||
        session->sessions->opening(session->sessions, error) < 0)
        return error->code;
    return stream_session_open(&session->stream, request, root_fd, error);
}

static int take_first_request(struct session *session, const Wire__Message *message, int *root_fd,
                              struct error *error)
{
    connection_stop_waiting(&session->connection);
    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_OPEN:
        return open_stream(session, message->open, false, root_fd, error);
    case WIRE__MESSAGE__BODY_OPEN_TRIAL:
        return open_stream(session, message->open_trial, true, root_fd, error);
    case WIRE__MESSAGE__BODY_CACHE_QUERY:
        return stream_session_query_caches(&session->stream, message, error);
    case WIRE__MESSAGE__BODY_OPEN_RENDERER:
        return open_renderer(session, message->open_renderer, error);
    case WIRE__MESSAGE__BODY_OPEN_MONITOR:
        return monitor_session_open(&session->connection, message->open_monitor, &session->monitor,
                                    error);
    default:
        return fail(error, EPROTO, "message %d is unknown or out of turn", message->body_case);
    }
}

static int on_message(void *owner, const Wire__Message *message, int *passed_fd,
                      struct error *error)
{
    struct session *session = owner;
    if (channel_check_fd(*passed_fd, "the feedd engine", error) < 0)
        return error->code;
    if (message->body_case == WIRE__MESSAGE__BODY_RESERVE_SPILL && session->rendering.connection)
        return renderer_session_reserve(&session->rendering, message->reserve_spill->bytes, error);
    if (message->body_case == WIRE__MESSAGE__BODY_ATTACH && session->monitor)
        return monitor_session_attach(session->monitor, *passed_fd, error);
    if (session->stream.is_asked_for || session->stream.opener || session->rendering.connection ||
        session->monitor)
        return stream_session_receive(&session->stream, message, passed_fd, error);
    return take_first_request(session, message, passed_fd, error);
}

/* A forked child keeps a dead client's sockets open, so watch the process where we can. */
static void watch_client(struct session *session, int fd)
{
    struct ucred client;
    session->connection.pid = socket_peer(fd, &client) == 0 ? client.pid : 0;
    socklen_t size = sizeof(session->pidfd);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &session->pidfd, &size) < 0)
        session->pidfd =
            session->connection.pid ? (int)syscall(SYS_pidfd_open, session->connection.pid, 0) : -1;
    if (session->pidfd >= 0)
        session->client_exit =
            watch(session->sessions->base, session->pidfd, EV_READ, 0, on_client_exit, session);
}

static void session_init(struct session *session, struct sessions *sessions,
                         const Wire__Adopt *adopt)
{
    *session = (struct session){
        .sessions = sessions,
        .connection = {.id = adopt->connection,
                       .base = sessions->base,
                       .supervisor = sessions->supervisor,
                       .client_timeout = adopt->client_timeout,
                       .alert_window = adopt->alert_window,
                       .end = end_connection},
        .pidfd = -1,
        .stream = {.connection = &session->connection,
                   .scheduler = sessions->scheduler,
                   .pools = sessions->pools,
                   .rank_groups = &sessions->rank_groups,
                   .settings = &sessions->settings},
    };
}

void sessions_adopt(struct sessions *sessions, const Wire__Adopt *adopt, int fd)
{
    static const struct peer_handlers handlers = {on_message, on_closed};
    struct session *session = fd >= 0 ? malloc(sizeof(*session)) : NULL;
    if (!session) {
        log_fault(BLAME_SYSTEM, "dropped a client: out of %s",
                  fd < 0 ? "descriptors (see ulimit -n)" : "memory");
        close_fd(&fd);
        report_end(sessions, adopt->connection);
        return;
    }
    session_init(session, sessions, adopt);
    TAILQ_INSERT_TAIL(&sessions->list, session, link);
    sessions->count++;
    struct session_item *item =
        hash_table_add(&sessions->by_id, sizeof(*item), session->connection.id);
    if (!item) {
        close_fd(&fd);
        session_free(session);
        return;
    }
    item->session = session;
    watch_client(session, fd);
    if (!(session->connection.client =
              peer_new(sessions->base, fd, MAX_REQUEST_SIZE, &handlers, session)) ||
        connection_await(&session->connection, "whole request", 0, &(struct error){0}) < 0)
        session_free(session);
}

void sessions_end_all(struct sessions *sessions)
{
    struct error error;
    fail(&error, ESHUTDOWN, "the feedd daemon was stopped");
    while (!TAILQ_EMPTY(&sessions->list))
        end_connection(&TAILQ_FIRST(&sessions->list)->connection, &error);
    hash_table_cleanup(&sessions->by_id);
    hash_table_cleanup(&sessions->rank_groups);
}

void sessions_add_cpus(const struct sessions *sessions, struct cpuset *cpus)
{
    CPU_OR_S(sizeof(*cpus), cpus->parts, cpus->parts, sessions->cpus.parts);
}

size_t sessions_describe(const struct sessions *sessions, uint64_t trace_since_ns,
                         struct session_report *reports)
{
    size_t count = 0;
    struct session *session;
    TAILQ_FOREACH (session, &sessions->list, link) {
        if (!session->stream.is_asked_for && !session->monitor)
            continue;
        struct session_report *report = &reports[count++];
        Wire__StreamStatus *status = &report->status;
        wire__stream_status__init(status);
        status->id = session->connection.id;
        status->pid = (uint32_t)session->connection.pid;
        if (session->monitor)
            monitor_session_describe(session->monitor, trace_since_ns, status);
        else
            stream_session_describe(&session->stream, trace_since_ns, &report->stream, status);
    }
    return count;
}
